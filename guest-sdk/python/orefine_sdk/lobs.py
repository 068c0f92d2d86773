"""LOB plugins: one large value to a call."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast, overload

from wit_world.imports import lob_host

from . import _cells
from .data_types import DataType
from .lob import Lob
from .table import Column, Table
from .values import NOT_IN_REDO, Cell, Operation

T = TypeVar("T")


@dataclass(frozen=True)
class Field(Generic[T]):
    """A field of the record that replaces a LOB."""

    index: int
    name: str
    type: DataType[T]


class LobPlan:
    """What becomes of one LOB column. If the plan says nothing, the column is left as it is."""

    def __init__(self, table: Table, column: Column[Any], plan: lob_host.LobPlan) -> None:
        self.table, self.column, self._plan = table, column, plan

    def remove(self) -> None:
        """Drops the column."""
        self._plan.remove(self.column.index)

    def rewrite(self, to: DataType[Lob]) -> None:
        """Each value is rewritten as a BLOB, CLOB or XML."""
        self._plan.rewrite(self.column.index, to._wit)

    def field(self, name: str, data_type: DataType[T], *, nullable: bool = True) -> Field[T]:
        """Each value is replaced by a record, and this adds a field to it."""
        return Field(self._plan.add_field(self.column.index, name, data_type._wit, nullable), name, data_type)

    def converts(self) -> None:
        """Says that the column holds the same values in another form, so nothing is hidden."""
        self._plan.converts(self.column.index)

    @overload
    def read(self, column: Column[Any] | str, expected: DataType[T]) -> Column[T]: ...
    @overload
    def read(self, column: Column[Any] | str) -> Column[Any]: ...
    def read(self, column: Column[Any] | str, expected: DataType[Any] | None = None) -> Column[Any]:
        """Lets a call read another column of the same row, such as a MIME type or the key."""
        found = self.table._resolve(column, expected)
        self._plan.read(found.index)
        return found


class LobValue:
    """One LOB, and what becomes of it. The call must settle that: set its fields, `set_lob`, `set_null` or `keep`.

    `value[column]` reads a cell of the same row, and `value[field] = ...` writes a field. One not written is NULL.
    """

    def __init__(self, value: lob_host.LobValue) -> None:
        self._value = value
        self.content = Lob(value.content())

    @property
    def operation(self) -> Operation:
        return Operation(self._value.operation().value)

    @property
    def is_before(self) -> bool:
        """Whether this is the change's before image."""
        return self._value.is_before()

    @property
    def scn(self) -> int:
        return self._value.scn()

    @property
    def commit_scn(self) -> int:
        return self._value.commit_scn()

    def __getitem__(self, column: Column[T]) -> Cell[T]:
        def refuse_lob(_: int) -> None:
            raise TypeError(f"{column.name} is a LOB, and a call reads only its own; use a row plugin")

        return cast(Cell[T], _cells.decode(column.type.kind, self._value.cell(column.index), refuse_lob)[0])

    def get(self, column: Column[T]) -> T | None:
        """The value, or `None` for both NULL and not in redo."""
        cell = self[column]
        return None if cell is NOT_IN_REDO else cell

    def __setitem__(self, field: Field[T], value: T | None) -> None:
        _cells.check(field.name, field.type.kind, value)
        if isinstance(value, Lob):
            self._value.set_field_lob(field.index, value._handle)
        else:
            self._value.set_field(field.index, _cells.encode(field.type.kind, [value]))

    def set_lob(self, content: Lob | bytes | str) -> None:
        """The new content of a column that the plan rewrites."""
        self._value.set_lob(Lob.of(content)._handle)

    def keep(self) -> None:
        """Leaves a value of a rewritten column as it was."""
        self._value.keep()

    def set_null(self) -> None:
        self._value.set_null()


class LobTransform(ABC):
    """Made once for each chosen column of each table version, from the config and a `LobPlan`."""

    @abstractmethod
    def lob(self, value: LobValue) -> None:
        """Transforms one value. NULL and not in redo get no call. A call may be repeated."""
