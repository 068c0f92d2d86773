"""Changes as rows. They cross the boundary as columns, which an author never sees."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from wit_world.imports import row_host
from wit_world.imports import types as wit

from . import _cells
from .errors import Failure
from .lob import Lob
from .outputs import Output, OutputField, _Emitted
from .plan import Header, Plan
from .table import Column
from .values import NOT_IN_REDO, Cell, Moment, Operation

T = TypeVar("T")
U = TypeVar("U")

_WITH_BEFORE = (Operation.UPDATE, Operation.DELETE)
_WITH_AFTER = (Operation.INSERT, Operation.UPDATE, Operation.READ)
# By the contract's number: each operation, and whether it has a before and an after image.
_SHAPES = [(operation, operation in _WITH_BEFORE, operation in _WITH_AFTER) for operation in Operation]


class RowTransform:
    """Made once for each table version, from the config and a `Plan`. Override `row` or `batch`.

    A call may be repeated with the same rows, after a failure or a crash.
    """

    def row(self, row: "Row") -> None:
        """Transforms one change. It is kept unless it is discarded."""

    def batch(self, rows: Sequence["Row"]) -> None:
        """Transforms many changes of one table, in commit order: the place for one request about all of them."""
        transform: Callable[[Row], object] = self.row
        for row in rows:
            if (result := transform(row)) is not None:
                _returns_nothing(result)


def _returns_nothing(result: object) -> None:
    """A coroutine, or a `False` meant to drop the row, would otherwise let the row through."""
    if result is not None:
        raise Failure(f"a transform returned {type(result).__name__}; it must not be async, and returns nothing")


class Image:
    """A row before or after a change. `image[column]` reads a cell as it came in, or writes one."""

    __slots__ = ("_batch", "_index", "_origin")

    def __init__(self, batch: "_Batch", index: int, origin: int) -> None:
        self._batch, self._index, self._origin = batch, index, origin

    def __getitem__(self, column: Column[T]) -> Cell[T]:
        # An annotation costs nothing, while `cast` would build the type `Cell[T]` for each cell.
        cells: list[Cell[T]] = self._batch.inputs.get(column.index) or self._batch.input(column)
        return cells[self._origin]

    def __setitem__(self, column: Column[T], cell: Cell[T]) -> None:
        try:
            written, kind, plain_type = self._batch.written[column.index]
        except KeyError:
            raise LookupError(f"the plan does not write {column.name}; use its `rewrite`, `replace` or `add`") from None
        if type(cell) is not plain_type:
            _cells.check(column.name, kind, cell)
        written[self._index] = cell

    def get(self, column: Column[T]) -> T | None:
        """The value, or `None` for both NULL and not in redo."""
        cell = self[column]
        return None if cell is NOT_IN_REDO else cell


class Row:
    """One change. Good only during the call that got it."""

    __slots__ = ("_batch", "_index", "_source", "after", "before", "operation")

    def __init__(
        self, batch: "_Batch", index: int, source: int, operation: Operation, before: Image | None, after: Image | None
    ) -> None:
        self._batch, self._index, self._source = batch, index, source
        self.operation = operation
        """As it came in."""
        self.before = before
        """For an update or a delete."""
        self.after = after
        """For an insert, an update or a snapshot row."""

    @property
    def images(self) -> list[Image]:
        return [image for image in (self.before, self.after) if image]

    @property
    def scn(self) -> int:
        return self._batch.scns()[self._source]

    @property
    def commit_scn(self) -> int:
        return self._batch.commit_scns()[self._source]

    @property
    def time(self) -> Moment:
        return _from_millis(self._batch.times()[self._source])

    @property
    def commit_time(self) -> Moment:
        return _from_millis(self._batch.commit_times()[self._source])

    @property
    def transaction(self) -> str | None:
        """`UNDO.SLOT.SEQUENCE`; `None` for a snapshot row."""
        return self._batch.transactions()[self._source]

    @property
    def user(self) -> str | None:
        return self._batch.users()[self._source]

    @property
    def has_unknown_write(self) -> bool:
        """Whether it wrote a value that redo does not give. A cell that is not in redo may then have changed."""
        return self._batch.unknown_writes()[self._source]

    def need_values(self) -> None:
        """Says that the output is wrong without the cells that the after image lacks.

        The host reads them from the database, undoes the call and repeats it. If it cannot, the pipeline stops.
        """
        self._batch.changes.need_values(self._source)

    def emit(
        self,
        output: Output,
        operation: Operation,
        *,
        before: Mapping[OutputField[Any], object] | None = None,
        after: Mapping[OutputField[Any], object] | None = None,
    ) -> None:
        """Adds a change to an output table after this one. A cell that an image leaves out is NULL."""
        if (before is not None, after is not None) != (operation in _WITH_BEFORE, operation in _WITH_AFTER):
            raise TypeError(f"`before` and `after` must be the images that {operation.name} has")
        emitted = self._batch.emitted.get(output) or self._batch.emitted.setdefault(output, _Emitted(output))
        emitted.add(self._source, operation, [image for image in (before, after) if image is not None])

    def map(self, column: Column[T], function: Callable[[T], Cell[T]]) -> None:
        """Rewrites the column's value in each image. NULL and not in redo stay as they are."""
        self.derive(column, column, function)

    def derive(self, source: Column[T], target: Column[U], function: Callable[[T], Cell[U]]) -> None:
        """Writes `target` from the value of `source`, in each image. NULL and not in redo carry over."""
        for image in (self.before, self.after):
            if image is not None:
                cell = image[source]
                if cell is None:
                    image[target] = None
                else:
                    image[target] = NOT_IN_REDO if cell is NOT_IN_REDO else function(cell)

    def fill(self, column: Column[T], cell: Cell[T]) -> None:
        """Writes the same cell in each image."""
        for image in self.images:
            image[column] = cell

    def discard(self) -> None:
        self._batch.discarded[self._index] = self

    def set_operation(self, operation: Operation) -> None:
        """An insert or read takes the after image and a delete the before image, or else the one there is."""
        self._batch.changes.set_operation(self._index, wit.Operation(operation.value))

    def route(self, topic: str) -> None:
        """Sends the change to another topic."""
        self.route_between(topic, topic)

    def route_between(self, before: str | None, after: str | None) -> None:
        """Names the topics of the row before and after the change; `None` leaves it where it was going.

        An update between two topics becomes a delete on the old one and an insert on the new.
        """
        self._batch.changes.route(self._index, before, after)

    def set_header(self, header: Header, value: bytes | str) -> None:
        self._batch.changes.set_header(self._index, header.index, value.encode() if isinstance(value, str) else value)

    def add_change(self, operation: Operation) -> "Row":
        """Adds a change after this one, to be written, with the images that `set_operation` would leave.

        It reads as this one does. The plan needs `set_key`, since the rows need keys that tell them apart.
        """
        before = (self.before or self.after) if operation in _WITH_BEFORE else None
        after = (self.after or self.before) if operation in _WITH_AFTER else None
        origins = [image._origin if image else None for image in (before, after)]
        index = self._batch.changes.add_change(self._source, wit.Operation(operation.value), *origins)
        before, after = (None if origin is None else self._batch.new_image(origin) for origin in origins)
        return Row(self._batch, index, self._source, operation, before, after)


def _from_millis(millis: int) -> Moment:
    return Moment(millis // 1000, millis % 1000 * 1_000_000)


class _Batch:
    """Fetches each list from the host when it is first needed, and sends written columns back whole."""

    def __init__(self, plan: Plan, changes: row_host.Changes) -> None:
        self.plan, self.changes = plan, changes
        self.scns, self.commit_scns = cache(changes.scns), cache(changes.commit_scns)
        self.times, self.commit_times = cache(changes.times), cache(changes.commit_times)
        self.transactions, self.users = cache(changes.transactions), cache(changes.users)
        self.unknown_writes = cache(changes.unknown_writes)
        self.emitted: dict[Output, _Emitted] = {}
        self.written: dict[int, tuple[dict[int, object], str, type | None]] = {
            index: ({}, column.type.kind, _cells.PLAIN_TYPES.get(column.type.kind))
            for index, column in plan._written.items()
        }
        """For each column that the plan writes: its cells by image, its kind, and the type that needs no check."""
        self.discarded: dict[int, Row] = {}
        self.inputs: dict[int, list[Any]] = {}
        self._origins: list[int] = []

    def rows(self) -> list[Row]:
        rows, images = [], 0
        for index, of_host in enumerate(self.changes.operations()):
            # `value` would be a call of a property.
            operation, has_before, has_after = _SHAPES[of_host._value_]
            before = Image(self, images, images) if has_before else None
            images += has_before
            after = Image(self, images, images) if has_after else None
            images += has_after
            rows.append(Row(self, index, index, operation, before, after))
        self._origins = list(range(images))
        return rows

    def new_image(self, origin: int) -> Image:
        self._origins.append(origin)
        return Image(self, len(self._origins) - 1, origin)

    def input(self, column: Column[Any]) -> list[Any]:
        index = column.index
        if index not in self.inputs:
            if index not in self.plan._read:
                raise LookupError(f"the plan does not read {column.name}; use its `read`")

            def lob_at(image: int) -> Lob | None:
                handle = self.changes.lob(index, image)
                return Lob(handle) if handle else None

            self.inputs[index] = _cells.decode(self.plan._read[index].type.kind, self.changes.cells(index), lob_at)
        return self.inputs[index]

    def finish(self) -> None:
        dropped = {image._index for row in self.discarded.values() for image in row.images}
        for column in self.plan._written.values():
            written, _, _ = self.written[column.index]
            cells = [
                written[image] if image in written else None if image in dropped else self._unwritten(column, origin)
                for image, origin in enumerate(self._origins)
            ]
            self.changes.set_cells(column.index, _cells.encode(column.type.kind, cells))
            for image, cell in enumerate(cells if column.type.is_lob else []):
                if isinstance(cell, Lob):
                    self.changes.set_lob(column.index, image, cell._handle)
        for emitted in self.emitted.values():
            emitted.send(self.changes)
        if self.discarded:
            self.changes.discard(sorted(self.discarded))

    def _unwritten(self, column: Column[Any], origin: int) -> object:
        """To pass a value on could leak it, and to make it NULL would lose it."""
        cell = self.input(column)[origin] if column.index in self.plan._read else None
        if cell is not None and cell is not NOT_IN_REDO:
            raise Failure(f"the plan rewrites {column.name}, but an image was not written; `Row.map` writes them all")
        return cell
