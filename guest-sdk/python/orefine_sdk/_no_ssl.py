"""Stands in for `ssl`, which the interpreter lacks, and which libraries import for features that a plugin never uses."""

from functools import cache
from typing import NoReturn


def _refuse(*_arguments: object, **_options: object) -> NoReturn:
    raise RuntimeError("a plugin has no sockets; use the SDK's `http`")


@cache
def __getattr__(name: str) -> type[OSError]:
    """A class that can be named as a base, a default or an exception to catch, and fails when it is called."""
    if name.startswith("__"):
        raise AttributeError(name)
    return type(name, (OSError,), {"__new__": _refuse})
