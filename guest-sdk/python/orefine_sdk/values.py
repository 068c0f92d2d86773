"""What cells hold, beside Python's own types."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from enum import Enum
from typing import Final, Self, TypeAlias, TypeVar

T = TypeVar("T")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class NotInRedo(Enum):
    """The type of `NOT_IN_REDO`."""

    NOT_IN_REDO = "not in redo"

    def __bool__(self) -> bool:
        return False


NOT_IN_REDO: Final = NotInRedo.NOT_IN_REDO
"""An untouched LOB or an unlogged column: it has some value, or NULL, that redo does not hold."""

Cell: TypeAlias = T | NotInRedo | None
"""A value, `NOT_IN_REDO`, or `None` for NULL."""


class Operation(Enum):
    INSERT = 0
    UPDATE = 1
    DELETE = 2
    TRUNCATE = 3
    READ = 4
    """A snapshot row."""
    OTHER = 5
    """One that a later release adds."""


@dataclass(frozen=True, order=True, slots=True)
class Moment:
    """A time or a length of time, to the nanosecond, which `datetime` cannot hold.

    A DATE or TIMESTAMP has no zone, and is counted as if it were UTC.
    """

    seconds: int
    """Since 1970, or the length of the interval, rounded down."""
    nanos: int = 0
    offset: int = 0
    """Seconds east of UTC for TIMESTAMP WITH TIME ZONE, and 0 for every other type."""

    @classmethod
    def from_datetime(cls, time: datetime) -> Self:
        offset = time.utcoffset()
        since = (time.replace(tzinfo=UTC) if offset is None else time) - _EPOCH
        length = cls.from_timedelta(since)
        return cls(length.seconds, length.nanos, int(offset.total_seconds()) if offset else 0)

    @classmethod
    def from_timedelta(cls, length: timedelta) -> Self:
        return cls(length.days * 86_400 + length.seconds, length.microseconds * 1000)

    def to_datetime(self) -> datetime:
        """Drops what is finer than a microsecond."""
        return (_EPOCH + self.to_timedelta()).astimezone(timezone(timedelta(seconds=self.offset)))

    def to_timedelta(self) -> timedelta:
        """Drops what is finer than a microsecond."""
        return timedelta(seconds=self.seconds, microseconds=self.nanos // 1000)
