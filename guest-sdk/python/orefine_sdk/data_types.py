"""Column types. Each names the Python type of its values."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Final, Generic, TypeVar

from wit_world.imports import types as wit

from .lob import Lob
from .values import Moment

T = TypeVar("T")


@dataclass(frozen=True)
class DataType(Generic[T]):
    kind: str
    """The name in the contract: `text`, `number`, `timestamp-tz` and so on."""
    _wit: wit.DataType = field(hash=False)

    @property
    def is_lob(self) -> bool:
        return self.kind in ("blob", "clob", "xml")


def _of(wit_type: wit.DataType) -> DataType[Any]:
    name = type(wit_type).__name__.removeprefix("DataType_")
    return DataType("".join(f"-{c.lower()}" if c.isupper() else c for c in name).lstrip("-"), wit_type)


def number(precision: int | None = None, scale: int | None = None) -> DataType[Decimal]:
    return _of(wit.DataType_Number(wit.NumberType(precision, scale)))


def timestamp(digits: int = 6) -> DataType[Moment]:
    return _of(wit.DataType_Timestamp(digits))


def timestamp_tz(digits: int = 6) -> DataType[Moment]:
    return _of(wit.DataType_TimestampTz(digits))


def timestamp_ltz(digits: int = 6) -> DataType[Moment]:
    return _of(wit.DataType_TimestampLtz(digits))


def interval_day_second(digits: int = 6) -> DataType[Moment]:
    return _of(wit.DataType_IntervalDaySecond(digits))


NUMBER: Final = number()
TEXT: Final[DataType[str]] = _of(wit.DataType_Text())
RAW: Final[DataType[bytes]] = _of(wit.DataType_Raw())
BOOLEAN: Final[DataType[bool]] = _of(wit.DataType_Boolean())
INT32: Final[DataType[int]] = _of(wit.DataType_Int32())
INT64: Final[DataType[int]] = _of(wit.DataType_Int64())
BINARY_FLOAT: Final[DataType[float]] = _of(wit.DataType_BinaryFloat())
BINARY_DOUBLE: Final[DataType[float]] = _of(wit.DataType_BinaryDouble())
DATE: Final[DataType[Moment]] = _of(wit.DataType_Date())
INTERVAL_YEAR_MONTH: Final[DataType[int]] = _of(wit.DataType_IntervalYearMonth())
"""In months."""
BLOB: Final[DataType[Lob]] = _of(wit.DataType_Blob())
CLOB: Final[DataType[Lob]] = _of(wit.DataType_Clob())
XML: Final[DataType[Lob]] = _of(wit.DataType_Xml())
RECORD: Final[DataType[bool]] = _of(wit.DataType_Nested())
"""Its fields are columns of their own; its cell is `True` where the record is present."""
