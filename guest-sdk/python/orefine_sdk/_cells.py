"""Between the contract's flat lists and Python's values."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import accumulate, pairwise
from typing import Any

from wit_world.imports import types as wit

from .lob import Lob
from .values import NOT_IN_REDO, Moment

VALUE, NULL, ABSENT = 0, 1, 2

_TIMES = ("date", "timestamp", "timestamp-tz", "timestamp-ltz", "interval-day-second")
_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "number": (Decimal, int),
    "text": (str,),
    "other": (str,),
    "raw": (bytes,),
    "boolean": (bool,),
    "nested": (bool,),
    "blob": (Lob, bytes),
    **dict.fromkeys(("clob", "xml"), (Lob, str)),
    **dict.fromkeys(("int32", "int64", "interval-year-month"), (int,)),
    **dict.fromkeys(("binary-float", "binary-double"), (float, int)),
    **dict.fromkeys(_TIMES, (Moment,)),
}
# For these kinds, any value of exactly this type passes `check`.
PLAIN_TYPES: dict[str, type] = {
    **dict.fromkeys(("text", "other", "clob", "xml"), str),
    **dict.fromkeys(("raw", "blob"), bytes),
    **dict.fromkeys(("binary-float", "binary-double"), float),
    **dict.fromkeys(_TIMES, Moment),
    "boolean": bool,
}


def check(name: str, kind: str, cell: object) -> None:
    """Raises where the author writes the cell, so that the error points there."""
    if cell is None or cell is NOT_IN_REDO:
        return
    wanted = _PYTHON_TYPES[kind]
    if not isinstance(cell, wanted) or (isinstance(cell, bool) and bool not in wanted):
        raise TypeError(f"{name} takes {' or '.join(t.__name__ for t in wanted)}, not {type(cell).__name__}")
    if isinstance(cell, Decimal) and not cell.is_finite():
        raise ValueError(f"{name} takes only finite numbers")
    if isinstance(cell, int) and wanted == (int,) and not -(2**63) <= cell < 2**63:
        raise ValueError(f"{name} cannot hold a number this large")
    if kind == "nested" and cell is False:
        raise ValueError(f"{name} is a record: write True, or None for NULL")


def decode(kind: str, cells: wit.Cells, lob_at: Callable[[int], Lob | None]) -> list[Any]:
    value_at = _reader(kind, cells.values, lob_at)
    if not any(cells.states):
        return list(map(value_at, range(len(cells.states))))
    return [
        value_at(image) if state == VALUE else None if state == NULL else NOT_IN_REDO
        for image, state in enumerate(cells.states)
    ]


def _reader(kind: str, values: wit.Values, lob_at: Callable[[int], Lob | None]) -> Callable[[int], object]:
    match values:
        case wit.Values_Heap(heap):
            content = heap.bytes
            if kind == "raw":
                return [content[start:end] for start, end in pairwise(heap.offsets)].__getitem__
            texts = [content[start:end].decode() for start, end in pairwise(heap.offsets)]
            return (lambda image: Decimal(texts[image])) if kind == "number" else texts.__getitem__
        case wit.Values_Ints(ints):
            return (lambda image: bool(ints[image])) if kind == "boolean" else ints.__getitem__
        case wit.Values_Floats(floats):
            return floats.__getitem__
        case wit.Values_Times(times):
            return lambda image: Moment(times.seconds[image], times.nanos[image], times.offsets[image])
        case wit.Values_Lobs():
            return lob_at
        case wit.Values_Nested():
            return lambda _: True


def encode(kind: str, cells: Sequence[Any]) -> wit.Cells:
    """A `Lob` is left empty here: the caller sets it by its handle."""
    states = bytes([NULL if cell is None else ABSENT if cell is NOT_IN_REDO else VALUE for cell in cells])

    def filled(filler: object) -> Sequence[Any]:
        if not any(states):
            return cells
        return [cell if state == VALUE else filler for cell, state in zip(cells, states, strict=True)]

    if kind == "nested":
        return wit.Cells(states, wit.Values_Nested())
    if kind in _TIMES:
        moments: Sequence[Moment] = filled(Moment(0))
        offsets = [moment.offset if kind == "timestamp-tz" else 0 for moment in moments]
        times = wit.Times([moment.seconds for moment in moments], [moment.nanos for moment in moments], offsets)
        return wit.Cells(states, wit.Values_Times(times))
    if kind in ("binary-float", "binary-double"):
        return wit.Cells(states, wit.Values_Floats([float(value) for value in filled(0)]))
    if kind in ("boolean", "int32", "int64", "interval-year-month"):
        return wit.Cells(states, wit.Values_Ints([int(value) for value in filled(0)]))
    parts = [value.encode() if type(value) is str else _to_bytes(value) for value in filled("")]
    return wit.Cells(states, wit.Values_Heap(wit.Heap([0, *accumulate(map(len, parts))], b"".join(parts))))


def _to_bytes(value: str | bytes | Decimal | int | Lob) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes):
        return value
    if isinstance(value, Lob):
        return b""
    # `normalize` would round to the context's precision.
    digits = format(Decimal(value), "f") if value else "0"
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits).encode()
