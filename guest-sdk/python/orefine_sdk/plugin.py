"""Says what a plugin consists of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from wit_world.imports import startup

from .lobs import LobPlan, LobTransform
from .plan import Plan
from .rows import RowTransform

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


@dataclass(frozen=True)
class _Plugin(Generic[Config]):
    config: type[Config]
    rows: Callable[[Config, Plan], RowTransform] | None
    lobs: Callable[[Config, LobPlan], LobTransform] | None
    setup: Callable[[Config, Setup], None] | None
    deterministic: bool
    needs_store: str | None
    needs_http: str | None


_exported: list[_Plugin[Any]] = []


def export(
    config: type[Config],
    *,
    rows: Callable[[Config, Plan], RowTransform] | None = None,
    lobs: Callable[[Config, LobPlan], LobTransform] | None = None,
    setup: Callable[[Config, Setup], None] | None = None,
    deterministic: bool = False,
    needs_store: str | None = None,
    needs_http: str | None = None,
) -> None:
    """Call it once, in `plugin.py`. The name, version and description come from `pyproject.toml`.

    Args:
        config: A dataclass of the settings. `Annotated[str, "..."]` describes one.
        rows: The class that transforms changes.
        lobs: The class that transforms LOBs. With both, LOBs go first.
        setup: Runs once in each instance, before any plan.
        deterministic: The same config and row always give the same output, so `orefine verify` can judge it.
        needs_store: Why the plugin may want `grants.store`.
        needs_http: Why the plugin may want `grants.http`.
    """
    if _exported:
        raise RuntimeError("a plugin calls `export` once")
    _exported.append(_Plugin(config, rows, lobs, setup, deterministic, needs_store, needs_http))
