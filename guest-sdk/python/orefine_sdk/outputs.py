"""The further tables that a plan declares."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from wit_world.imports import row_host
from wit_world.imports import types as wit

from . import _cells
from .data_types import DataType
from .lob import Lob
from .values import Operation

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class OutputField(Generic[T]):
    """A column of an `Output`."""

    output: int
    index: int
    name: str
    type: DataType[T]


class Output:
    """A table with its source's owner, which later plugins and the sink treat as any other. It needs a key."""

    def __init__(self, plan: row_host.RowPlan, name: str) -> None:
        self._plan, self._index = plan, plan.add_output(name)
        self._fields: list[OutputField[Any]] = []
        self._key: list[int] = []

    def add(self, name: str, data_type: DataType[T], *, nullable: bool = True) -> OutputField[T]:
        index = self._plan.add_output_column(self._index, name, data_type._wit, nullable)
        field = OutputField(self._index, index, name, data_type)
        self._fields.append(field)
        return field

    def add_key(self, name: str, data_type: DataType[T]) -> OutputField[T]:
        """Adds a column, also to the end of the key."""
        field = self.add(name, data_type, nullable=False)
        self._key.append(field.index)
        self._plan.set_output_key(self._index, self._key)
        return field


class _Emitted:
    """The changes that one call has made for an output."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._sources: list[int] = []
        self._operations: list[wit.Operation] = []
        self._images: list[dict[OutputField[Any], object]] = []

    def add(self, source: int, operation: Operation, images: list[Mapping[OutputField[Any], object]]) -> None:
        for image in images:
            for field, cell in image.items():
                if field.output != self._output._index or isinstance(cell, Lob):
                    raise TypeError(f"{field.name} must be a column of this output, and takes no `Lob` but its content")
                _cells.check(field.name, field.type.kind, cell)
        self._sources.append(source)
        self._operations.append(wit.Operation(operation.value))
        self._images.extend(map(dict, images))

    def send(self, changes: row_host.Changes) -> None:
        fields = self._output._fields
        columns = [_cells.encode(field.type.kind, [image.get(field) for image in self._images]) for field in fields]
        changes.set_output(self._output._index, self._sources, self._operations, columns)
