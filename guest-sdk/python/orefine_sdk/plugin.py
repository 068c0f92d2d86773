"""Says what a plugin consists of."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from wit_world.imports import startup

from .lobs import LobPlan, LobTransform
from .plan import Plan
from .rows import RowTransform
from .table import Column, Table

Config = TypeVar("Config")


class Setup:
    """What a plugin tells the host once it has seen its config."""

    def __init__(self, setup: startup.Setup) -> None:
        self._setup = setup

    def require_store(self) -> None:
        """Fails the start unless a store is granted, rather than the first row that needs it."""
        self._setup.require_store()

    def require_http(self, url: str) -> None:
        """Fails the start unless requests to this URL are granted."""
        self._setup.require_http(url)

    def set_deterministic(self, deterministic: bool) -> None:
        """Overrides `export`'s word, for this config."""
        self._setup.set_deterministic(deterministic)

    def set_key_recipe(self, recipe: str) -> None:
        """Text that changes exactly when the plugin would make other keys of the same rows."""
        self._setup.set_key_recipe(recipe)

    def keep_state(self, version: str) -> None:
        """Gives the plugin `state`. That is built anew from the tables when `version` or the config changes."""
        self._setup.keep_state(version)

    def watch(self, pattern: str) -> None:
        """Also shows the plugin the tables that match a glob. All their rows reach it before any other row does."""
        self._setup.watch(pattern)


@dataclass(frozen=True)
class _Plugin(Generic[Config]):
    config: type[Config]
    rows: Callable[[Config, Plan], RowTransform] | None
    lobs: Callable[[Config, LobPlan], LobTransform] | None
    lob_columns: Callable[[Config, Table], Iterable[Column[Any]]]
    start: Callable[[Config, Setup], None] | None
    deterministic: bool
    request_store: str | None
    request_http: str | None


_exported: list[_Plugin[Any]] = []


def _all_lobs(_config: object, table: Table) -> list[Column[Any]]:
    return [column for column in table.columns if column.type.is_lob and column.parent is None]


def export(
    config: type[Config],
    *,
    rows: Callable[[Config, Plan], RowTransform] | None = None,
    lobs: Callable[[Config, LobPlan], LobTransform] | None = None,
    lob_columns: Callable[[Config, Table], Iterable[Column[Any]]] = _all_lobs,
    start: Callable[[Config, Setup], None] | None = None,
    deterministic: bool = False,
    request_store: str | None = None,
    request_http: str | None = None,
) -> None:
    """Call it once, in `plugin.py`. The name, version and description come from `pyproject.toml`.

    Args:
        config: A dataclass of the settings. `Annotated[str, "..."]` describes one.
        rows: The class that transforms changes.
        lobs: The class that transforms LOBs. With both, LOBs go first.
        lob_columns: The columns that `lobs` plans; all LOB columns by default. Text and RAW ones may be among them.
        start: Checks the config. Runs once in each instance, before any plan.
        deterministic: The same config and row always give the same output, so `orefine verify` can judge it.
        request_store: Why the plugin may want `grants.store`.
        request_http: Why the plugin may want `grants.http`.
    """
    if _exported:
        raise RuntimeError("a plugin calls `export` once")
    _exported.append(_Plugin(config, rows, lobs, lob_columns, start, deterministic, request_store, request_http))
