"""The contract's exports. The entry module that `build.py` writes hands them to componentize-py."""

import decimal
import importlib
import importlib.util
import json
import logging
import os
import random
import sys
import traceback
from collections.abc import Callable
from typing import Any, ClassVar, cast

from componentize_py_types import Err
from wit_world.imports import lob_host, row_host, schema, startup, system, types

from . import _config, _files, _handles, _no_ssl
from ._handles import held
from .errors import Failure, TryLater
from .lobs import LobPlan, LobTransform, LobValue
from .plan import Plan
from .plugin import Setup, _exported, _Plugin
from .rows import RowTransform, _Batch, _returns_nothing
from .table import Table

# Python's default of 28 digits would round the product of two NUMBERs.
_DECIMAL_DIGITS = 100
_LEVELS = (
    (logging.ERROR, system.Level.ERROR),
    (logging.WARNING, system.Level.WARN),
    (logging.INFO, system.Level.INFO),
    (logging.DEBUG, system.Level.DEBUG),
)


class _State:
    """Filled while the component is built, but for `config`."""

    plugin: _Plugin[Any]
    about: dict[str, str]
    source_folder: str
    config: object


def load(about: dict[str, str]) -> None:
    """Imports the author's code. Memory as it is afterwards becomes the component."""
    _keep_files()
    decimal.DefaultContext.prec = decimal.getcontext().prec = _DECIMAL_DIGITS
    _State.source_folder = os.path.dirname(str(importlib.import_module("plugin").__file__)) + "/"
    if not _exported:
        raise RuntimeError("plugin.py must call `export` when it is imported")
    _State.plugin, _State.about = _exported[0], about
    logging.basicConfig(handlers=[_HostLog()], format="%(message)s", level=logging.DEBUG, force=True)


def _keep_files() -> None:
    _files.keep_library(os.path.dirname(random.__file__))
    _files.keep_library(_folder_of("orefine_packages"))
    _files.keep_project(_folder_of("plugin"))
    _files.redirect()
    sys.modules["ssl"] = _no_ssl


def _folder_of(module: str) -> str:
    found = importlib.util.find_spec(module)
    assert found and found.origin
    return os.path.dirname(found.origin)


class _HostLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = next((level for least, level in _LEVELS if record.levelno >= least), system.Level.TRACE)
        system.log(level, _printable(self.format(record)))


def _printable(text: str) -> str:
    """A lone surrogate cannot cross the boundary."""
    return text.encode(errors="replace").decode()


def _call(work: Callable[[], None]) -> None:
    """Turns the author's exceptions into the contract's failures, and drops the call's handles."""
    try:
        with _handles.this_call:
            work()
    except TryLater as error:
        raise Err(types.Failure_TryLater(_printable(str(error)))) from None
    except Failure as error:
        raise Err(types.Failure_Failed(_printable(str(error)))) from None
    except BaseException as error:  # noqa: BLE001 - whatever escapes would trap with no message
        system.report_panic(_printable(f"{type(error).__name__}: {error}"), _place(error))
        raise Err(types.Failure_Failed(type(error).__name__)) from None


def _place(error: BaseException) -> str:
    """The innermost line of the author's own code."""
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    file, line = next((frame for frame in reversed(frames) if frame[0].startswith(_State.source_folder)), frames[-1])
    return f"{file.removeprefix(_State.source_folder)}:{line}"


class Lifecycle:
    def describe(self, manifest: startup.Manifest) -> None:
        with manifest:
            manifest.set_name(_State.about["name"])
            manifest.set_version(_State.about["version"])
            manifest.set_description(_State.about["description"])
            for setting in _config.settings(_State.plugin.config):
                manifest.add_setting(*setting)
            if _State.plugin.deterministic:
                manifest.set_deterministic()
            if _State.plugin.request_store is not None:
                manifest.request_store(_State.plugin.request_store)
            if _State.plugin.request_http is not None:
                manifest.request_http(_State.plugin.request_http)

    def configure(self, setup: startup.Setup) -> None:
        def work() -> None:
            # Every instance would otherwise go on from the seed of the build.
            random.seed(system.random(32))
            _State.config = _config.convert(_State.plugin.config, json.loads(held(setup).config()), "config")
            if _State.plugin.start:
                _State.plugin.start(_State.config, Setup(setup))

        _call(work)


class Rows:
    # componentize-py makes an object for each function, so what they share lives in the class.
    _plans: ClassVar[dict[int, tuple[Plan, RowTransform]]] = {}

    def plan(self, id: int, table: schema.Table, plan: row_host.RowPlan) -> None:
        def work() -> None:
            assert _State.plugin.rows
            planned = Plan(held(table), held(plan))
            self._plans[id] = planned, _State.plugin.rows(_State.config, planned)

        _call(work)

    def transform(self, id: int, changes: row_host.Changes) -> None:
        def work() -> None:
            plan, transform = self._plans[id]
            batch = _Batch(plan, held(changes))
            _returns_nothing(cast(Callable[..., object], transform.batch)(batch.rows()))
            batch.finish()

        _call(work)


class Lobs:
    _plans: ClassVar[dict[int, dict[int, LobTransform]]] = {}

    def plan(self, id: int, table: schema.Table, plan: lob_host.LobPlan) -> None:
        def work() -> None:
            assert _State.plugin.lobs
            shape, host = Table(held(table)), held(plan)
            self._plans[id] = {
                column.index: _State.plugin.lobs(_State.config, LobPlan(shape, column, host))
                for column in dict.fromkeys(_State.plugin.lob_columns(_State.config, shape))
            }

        _call(work)

    def transform(self, id: int, column: int, value: lob_host.LobValue) -> None:
        def work() -> None:
            _returns_nothing(cast(Callable[..., object], self._plans[id][column].lob)(LobValue(held(value))))

        _call(work)
