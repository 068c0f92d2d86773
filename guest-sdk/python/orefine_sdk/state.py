"""What a plugin remembers: keys and values of its own, in named maps.

A plugin asks for state with `Setup.keep_state`, and says with `Plan.remember` which tables it is made from. The host
encrypts it, commits it with the records, and undoes what a failed call wrote.

Each write belongs to a change, and commits exactly when that does. So write in the order of the changes, and keep
nothing of the state in `self`. A row can come again as a `READ`, and a `TRUNCATE` usually calls for `Map.clear`.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import astuple
from decimal import Decimal
from typing import Any

from wit_world.imports import row_host

from . import _cells
from .lob import Lob
from .rows import Row
from .values import NOT_IN_REDO, Moment

__all__ = ["Map", "pack", "unpack"]


def _bytes(content: bytes | str) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _key(parent: bytes | str, child: bytes | str) -> row_host.StateKey:
    return row_host.StateKey(_bytes(parent), _bytes(child))


class Map:
    """A set of entries, each under a parent and a child. Entries that share a parent can be listed together."""

    def __init__(self, name: str, table: int | None = None) -> None:
        """With the `identity` of a table, it is that table's own map of this name."""
        self._name = name if table is None else f"{name}.{table}"

    def get(self, row: Row, parent: bytes | str, *, child: bytes | str = b"") -> bytes | None:
        """The value under a key, with all that has been written so far."""
        return row._batch.changes.state_get(self._name, [_key(parent, child)])[0]

    def get_many(self, row: Row, parents: Iterable[bytes | str]) -> list[bytes | None]:
        """The value under each parent with no child, in one call to the host. `row` is any of the batch."""
        return row._batch.changes.state_get(self._name, [_key(parent, b"") for parent in parents])

    def children(self, row: Row, parent: bytes | str) -> dict[bytes, bytes]:
        """The value of each child of this parent, in the order of the children."""
        return {entry.child: entry.value for entry in row._batch.changes.state_list(self._name, _bytes(parent))}

    def put(self, row: Row, parent: bytes | str, value: bytes | str, *, child: bytes | str = b"") -> None:
        """Stores a value because of a change. A key and its value may have 512 KiB together."""
        row._batch.changes.state_put(row._source, self._name, _key(parent, child), _bytes(value))

    def delete(self, row: Row, parent: bytes | str, *, child: bytes | str = b"") -> None:
        row._batch.changes.state_delete(row._source, self._name, _key(parent, child))

    def clear(self, row: Row) -> None:
        """Removes all entries at once, however many they are."""
        row._batch.changes.state_clear(row._source, self._name)


def pack(cells: Iterable[object]) -> bytes:
    """Cells as a key or a value: equal cells give equal bytes. A LOB is read whole, and comes back as `bytes`."""
    return json.dumps([_tagged(cell) for cell in cells], separators=(",", ":"), ensure_ascii=False).encode()


def _tagged(cell: object) -> object:
    """Stored state has this form, so it never changes."""
    match cell:
        case None | str() | bool() | int():
            return cell
        case Decimal():
            return ["number", _cells._to_bytes(cell).decode()]
        case float():
            return ["float", repr(cell)]
        case bytes():
            return ["bytes", cell.hex()]
        case Lob():
            return ["bytes", cell.open().read().hex()]
        case Moment():
            return ["time", *astuple(cell)]
    if cell is NOT_IN_REDO:
        return ["not in redo"]
    raise TypeError(f"a cell cannot be {type(cell).__name__}")


_READERS: dict[str, Callable[..., object]] = {
    "number": Decimal,
    "float": float,
    "bytes": bytes.fromhex,
    "time": Moment,
    "not in redo": lambda: NOT_IN_REDO,
}


def unpack(packed: bytes) -> list[Any]:
    """The cells that were given to `pack`."""
    return [_READERS[cell[0]](*cell[1:]) if isinstance(cell, list) else cell for cell in json.loads(packed)]
