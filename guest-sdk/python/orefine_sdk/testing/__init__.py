"""Runs a plugin under plain pytest, against a stand-in for the engine. It needs one `orefine plugin build` first.

Changes go in and come out as dicts:

- `op` is `c`, `u`, `d`, `t` or `r`, with `before` and `after` as it needs them.
- A cell is the value that the plugin sees, but a LOB is `str` or `bytes`, and a record is a dict. NULL is `None`, and a
  cell that is not in redo is left out.
- Going in, a change may have `scn`, `commit_scn`, `time` and `commit_time` (in milliseconds), `xid`, `user` and
  `has_unknown_write`. Coming out, it has `topic` and `headers` if the plugin set them, and `table` if it is a change of
  an output table.

The stand-in has no sandbox and makes few of the engine's checks. `orefine plugin test` has all of them.
"""

import decimal
import importlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from componentize_py_types import Err

from .. import _runtime
from ..plugin import _exported
from . import _host
from ._host import serve, stored
from ._scene import Change, Scene, Table

__all__ = ["Change", "Stream", "Table", "run", "serve", "stored"]


def run(config: Mapping[str, object], table: Table, changes: Sequence[Change]) -> list[Change]:
    """Starts the project's `plugin.py` with `config`, plans `table`, and passes it `changes` as one batch.

    What the plugin raises is raised here.
    """
    return Stream(config, [table]).send(table, changes)


class Stream:
    """Runs the plugin over many calls, for a pipeline that has these tables, and keeps its state between them."""

    def __init__(self, config: Mapping[str, object], tables: Sequence[Table]) -> None:
        _host.install()
        importlib.import_module("plugin")
        _runtime._State.plugin, _runtime._State.source_folder = _exported[0], ""
        self._tables, self._setup = {table.name: table for table in tables}, _host.Setup(json.dumps(config))
        self._state: _host.State = {}
        with decimal.localcontext(prec=_runtime._DECIMAL_DIGITS):
            _call(_runtime.Lifecycle().configure, self._setup)

    @property
    def entries(self) -> int:
        """How many entries the state has, in all its maps."""
        return len(self._state)

    def send(self, table: Table, changes: Sequence[Change]) -> list[Change]:
        """Passes `changes` as one batch. A table with other columns than before stands for a DDL."""
        self._tables[table.name] = table
        scene, state = Scene(table, changes), dict(self._state)
        with decimal.localcontext(prec=_runtime._DECIMAL_DIGITS):
            if _exported[0].lobs:
                _call(_runtime.Lobs().plan, 0, self._schema(scene), _host.LobPlan(scene))
                for value in _host.LobValue.all(scene):
                    _call(_runtime.Lobs().transform, 0, value.column, value)
                scene = scene.next_scene()
            if _exported[0].rows:
                _call(_runtime.Rows().plan, 0, self._schema(scene), plan := _host.RowPlan(scene))
                if not plan.skips:
                    _call(_runtime.Rows().transform, 0, _host.Changes(scene, state))
        # What a call that fails has written never gets here.
        self._state = state
        return scene.output()

    def _schema(self, scene: Scene) -> _host.Schema:
        return _host.Schema(scene, list(self._tables.values()), self._setup.watches)


def _call(export: Callable[..., None], *arguments: Any) -> None:
    try:
        export(*arguments)
    except Err as failure:
        raise (failure.__context__ or failure) from None
