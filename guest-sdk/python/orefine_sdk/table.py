"""One version of a table, as the plugins before this one left it."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from wit_world.imports import schema

from .data_types import DataType, _of
from .errors import Failure

T = TypeVar("T")


@dataclass(frozen=True)
class Column(Generic[T]):
    """A column whose values are read and written as `T`."""

    index: int
    name: str
    type: DataType[T]
    nullable: bool
    declared_type: str = ""
    """As Oracle spells it: `VARCHAR2(40)`. Empty for a column that this plugin makes."""
    parent: int | None = None
    """For a field, the index of its record."""


@dataclass(frozen=True)
class WatchedTable:
    """A table that the plugin watches, as the plugins before this one leave it."""

    identity: int
    container: str | None
    owner: str
    name: str
    columns: list[Column[Any]]
    """To read one, find it in that table's own plan."""
    column_identities: list[int]
    key: list[Column[Any]]


def _columns_of(columns: list[schema.Column]) -> list[Column[Any]]:
    return [
        Column(index, column.name, _of(column.data_type), column.nullable, column.declared_type, column.parent)
        for index, column in enumerate(columns)
    ]


class Table:
    """Good only while the plan is made; the columns that it hands out stay good."""

    container: str | None
    """The pluggable database, if any."""
    owner: str
    name: str
    columns: list[Column[Any]]
    key: list[Column[Any]]
    """Empty for a keyless table."""

    def __init__(self, table: schema.Table) -> None:
        self._table = table
        name = table.name()
        self.container, self.owner, self.name = name.container, name.owner, name.name
        self.columns = _columns_of(table.columns())
        self.key = [self.columns[index] for index in table.key()]

    @property
    def identity(self) -> int:
        """Tells the table from all others, through renames and restarts."""
        return self._table.identity()

    def column_identity(self, column: Column[Any] | str) -> int:
        """Tells a column from the table's others, through renames and restarts."""
        return self._table.column_identities()[self._resolve(column).index]

    @property
    def is_listed(self) -> bool:
        """Whether the operator's `tables` has it. If not, it is only watched, and a plan may only read."""
        return self._table.is_listed()

    @property
    def is_watched(self) -> bool:
        return self._table.is_watched()

    @property
    def watched(self) -> list[WatchedTable]:
        """The watched tables in this one's pluggable database. After a DDL on one, every table is planned again."""
        tables = []
        for table in self._table.watched():
            name, columns = table.name, _columns_of(table.columns)
            key = [columns[index] for index in table.key]
            tables.append(
                WatchedTable(
                    table.identity, name.container, name.owner, name.name, columns, table.column_identities, key
                )
            )
        return tables

    def select(self, pattern: str) -> list[Column[Any]]:
        """The columns that a name or glob stands for, in any case of letters; `RECORD.FIELD` names a field.

        At first start the host refuses a pattern that matches in no table, so a misspelling cannot expose a column.
        """
        return [self.columns[index] for index in self._table.select(pattern)]

    def find(self, name: str) -> Column[Any]:
        """The one column of this name. A table without it fails the plan; use `select` to allow for that."""
        found = self.select(name)
        if len(found) != 1:
            raise Failure(f"`{name}` must name one column of {self.name}, and names {len(found)}")
        return found[0]

    def _resolve(self, column: Column[Any] | str, expected: DataType[Any] | None = None) -> Column[Any]:
        found = self.find(column) if isinstance(column, str) else column
        if expected is not None and found.type.kind != expected.kind:
            raise Failure(f"{found.name} is {found.declared_type}, and the plugin needs {expected.kind}")
        return found
