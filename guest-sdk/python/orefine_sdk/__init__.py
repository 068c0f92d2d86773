"""Write orefine plugins in Python. Log with the standard `logging` module."""

from . import http, state, store
from .data_types import (
    BINARY_DOUBLE,
    BINARY_FLOAT,
    BLOB,
    BOOLEAN,
    CLOB,
    DATE,
    INT32,
    INT64,
    INTERVAL_YEAR_MONTH,
    NUMBER,
    RAW,
    RECORD,
    TEXT,
    XML,
    DataType,
    interval_day_second,
    number,
    timestamp,
    timestamp_ltz,
    timestamp_tz,
)
from .errors import Failure, TryLater
from .lob import Lob, LobWriter
from .lobs import Field, LobPlan, LobTransform, LobValue
from .outputs import Output, OutputField
from .plan import Header, Plan
from .plugin import Setup, export
from .rows import Image, Row, RowTransform
from .table import Column, Table, WatchedTable
from .values import NOT_IN_REDO, Cell, Moment, NotInRedo, Operation

__all__ = [
    "BINARY_DOUBLE",
    "BINARY_FLOAT",
    "BLOB",
    "BOOLEAN",
    "CLOB",
    "DATE",
    "INT32",
    "INT64",
    "INTERVAL_YEAR_MONTH",
    "NOT_IN_REDO",
    "NUMBER",
    "RAW",
    "RECORD",
    "TEXT",
    "XML",
    "Cell",
    "Column",
    "DataType",
    "Failure",
    "Field",
    "Header",
    "Image",
    "Lob",
    "LobPlan",
    "LobTransform",
    "LobValue",
    "LobWriter",
    "Moment",
    "NotInRedo",
    "Operation",
    "Output",
    "OutputField",
    "Plan",
    "Row",
    "RowTransform",
    "Setup",
    "Table",
    "TryLater",
    "WatchedTable",
    "export",
    "http",
    "interval_day_second",
    "number",
    "state",
    "store",
    "timestamp",
    "timestamp_ltz",
    "timestamp_tz",
]
