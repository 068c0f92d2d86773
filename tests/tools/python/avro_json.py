"""What fastavro decodes, as JSON can hold it."""

import math
from datetime import date
from decimal import Decimal
from typing import Any


def plain(value: Any) -> Any:
    """Bytes become hex, decimals and floats that are not finite text, and times ISO 8601."""
    if isinstance(value, dict):
        return {name: plain(field) for name, field in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value
