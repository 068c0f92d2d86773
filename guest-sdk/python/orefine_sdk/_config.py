"""Fills a dataclass from the operator's `config` table. Errors name keys and never quote values."""

import dataclasses
from collections.abc import Iterator
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from .errors import Failure

_PLAIN = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


def settings(config: type[Any]) -> Iterator[tuple[str, str, bool]]:
    """The name and description of each setting, and whether it is required."""
    hints = get_type_hints(config, include_extras=True)
    for field in dataclasses.fields(config):
        if field.init:
            notes = get_args(hints[field.name])[1:] if get_origin(hints[field.name]) is Annotated else ()
            is_required = field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
            yield field.name, next((note for note in notes if isinstance(note, str)), ""), is_required


def convert(hint: Any, value: object, path: str) -> Any:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if hint is Any:
        return value
    if origin in (Union, UnionType):
        return _first_that_fits([option for option in arguments if option is not NoneType], value, path)
    if origin is Literal:
        return _choice({choice: choice for choice in arguments}, value, path)
    if isinstance(origin, type) and issubclass(origin, Enum):
        return _choice({member.value: member for member in origin}, value, path)
    if origin is list:
        items = _expect(list, value, path, "a list")
        return [convert(arguments[0] if arguments else Any, item, f"{path}[{n}]") for n, item in enumerate(items)]
    if origin is dict:
        entries = _expect(dict, value, path, "a table").items()
        return {key: convert(arguments[1] if arguments else Any, item, f"{path}.{key}") for key, item in entries}
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _fill(hint, _expect(dict, value, path, "a table"), path)
    if hint not in _PLAIN:
        raise TypeError(f"`{path}` is declared as {hint}, which a config cannot hold")
    return _expect(hint, float(value) if hint is float and type(value) is int else value, path, _PLAIN[hint])


def _expect(wanted: type, value: object, path: str, description: str) -> Any:
    if type(value) is not wanted:
        raise Failure(f"`{path}` must be {description}")
    return value


def _choice(choices: dict[Any, object], value: object, path: str) -> object:
    for written, meant in choices.items():
        if type(written) is type(value) and written == value:
            return meant
    raise Failure(f"`{path}` must be one of {', '.join(map(str, choices))}")


def _first_that_fits(hints: list[Any], value: object, path: str) -> Any:
    faults = []
    for hint in hints:
        try:
            return convert(hint, value, path)
        except Failure as fault:
            faults.append(str(fault))
    raise Failure(", or ".join(faults))


def _fill(config: type[Any], table: dict[str, object], path: str) -> Any:
    required = {name: is_required for name, _, is_required in settings(config)}
    for name in table:
        if name not in required:
            raise Failure(f"`{path}.{name}` is not a setting; there are: {', '.join(required) or 'none'}")
    for name, is_required in required.items():
        if is_required and name not in table:
            raise Failure(f"`{path}.{name}` is required")
    hints = get_type_hints(config)
    return config(**{name: convert(hints[name], value, f"{path}.{name}") for name, value in table.items()})
