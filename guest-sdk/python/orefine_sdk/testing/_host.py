"""The host's resources and functions, with the signatures of the generated bindings."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

from wit_world.imports import content, http, row_host, schema, store, system
from wit_world.imports import types as wit

from .. import _cells
from ..data_types import RECORD, _of
from ..http import Response
from ..values import NOT_IN_REDO
from ._scene import LETTERS, Node, Scene, Table, Verdict

State: TypeAlias = dict[tuple[str, bytes, bytes], bytes]
"""The value under each map's name, parent and child."""

stored: dict[str, bytes] = {}
"""The objects that the last run put in the store, by name. An object's URL is `store://` and its name."""
_servers: list[Callable[[str, str, bytes], Response]] = []


def serve(server: Callable[[str, str, bytes], Response]) -> None:
    """Answers HTTP requests from now on. `server` gets the method, the URL and the body."""
    _servers[:] = [server]


def install() -> None:
    stored.clear()
    functions: list[tuple[object, str, object]] = [
        (system, "log", lambda _level, message: logging.getLogger("plugin").info(message)),
        (system, "report_panic", lambda _message, _place: None),
        (system, "random", os.urandom),
        (content, "LobWriter", Lob),
        (store, "put", _put),
        (http, "send", _send),
    ]
    for module, name, function in functions:
        setattr(module, name, function)


def _put(name: str, lob: "Lob", _content_type: str | None) -> str:
    stored[name] = bytes(lob.content)
    return f"store://{name}"


def _send(request: http.Request) -> http.Response:
    if not _servers:
        raise LookupError("the plugin sends a request; answer it with `testing.serve`")
    response = _servers[0](request.method, request.url, request.body)
    return http.Response(response.status, [http.Header(*header) for header in response.headers], response.body)


class Handle(AbstractContextManager[Any]):
    def __exit__(self, *_exception: object) -> None:
        pass

    def _ignore(self, *_arguments: object) -> None:
        """For what only tells the engine what to check, and does not show in the changes."""


class Lob(Handle):
    """A LOB, and a writer of one."""

    def __init__(self, value: str | bytes = b"") -> None:
        self.content = bytearray(value.encode() if isinstance(value, str) else value)

    def size(self) -> int:
        return len(self.content)

    def read(self, offset: int, length: int) -> bytes:
        return bytes(self.content[offset : offset + length])

    def sha256(self) -> bytes:
        return hashlib.sha256(self.content).digest()

    def write(self, data: bytes) -> None:
        self.content += data

    def finish(self) -> "Lob":
        return self

    def cell_of(self, node: Node) -> str | bytes:
        return bytes(self.content) if node.type.kind == "blob" else self.content.decode()


def _encode(node: Node, cells: list[Any]) -> wit.Cells:
    encoded = _cells.encode(node.type.kind, cells)
    return wit.Cells(encoded.states, wit.Values_Lobs([0] * len(cells))) if node.type.is_lob else encoded


def _decode(node: Node, cells: wit.Cells) -> list[Any]:
    return _cells.decode("raw" if node.type.kind == "blob" else node.type.kind, cells, lambda _: None)


class Setup(Handle):
    require_store = require_http = set_deterministic = set_key_recipe = keep_state = Handle._ignore

    def __init__(self, config: str) -> None:
        self.config = lambda: config
        self.watches: list[str] = []
        self.watch = self.watches.append


class SceneHandle(Handle):
    def __init__(self, scene: Scene) -> None:
        self.scene = scene


class Schema(SceneHandle):
    def __init__(self, scene: Scene, tables: list[Table], watches: list[str]) -> None:
        super().__init__(scene)
        self.tables, self.watches = tables, watches

    def identity(self) -> int:
        return [table.name for table in self.tables].index(self.scene.table.name)

    def column_identities(self) -> list[int]:
        return list(range(len(self.scene.old)))

    def is_listed(self) -> bool:
        return True

    def is_watched(self) -> bool:
        return any(self.scene.table.matches(pattern) for pattern in self.watches)

    def watched(self) -> list[schema.WatchedTable]:
        return [
            schema.WatchedTable(it.identity(), it.name(), it.columns(), it.column_identities(), it.key())
            for it in (Schema(Scene(table, []), self.tables, self.watches) for table in self.tables)
            if it.is_watched()
        ]

    def name(self) -> schema.TableName:
        *container, owner, name = ["", *self.scene.table.name.split(".")][-3:]
        return schema.TableName("".join(container) or None, owner, name)

    def columns(self) -> list[schema.Column]:
        return [
            schema.Column(node.name, node.type._wit, node.type.kind.upper(), index not in self.key(), node.parent)
            for index, node in enumerate(self.scene.old)
        ]

    def key(self) -> list[int]:
        return [list(self.scene.table.columns).index(name) for name in self.scene.table.key]

    def select(self, pattern: str) -> list[int]:
        return self.scene.select(pattern)


class RowPlan(SceneHandle):
    read = converts = keeps_distinct = set_key = routes = remember = set_output_key = flow = Handle._ignore
    skips = False

    def skip(self) -> None:
        self.skips = True

    def replace(self, column: int, data_type: wit.DataType | None, _nullable: bool) -> None:
        self.scene.new[column].type = _of(data_type) if data_type else self.scene.old[column].type

    def add(self, name: str, data_type: wit.DataType, _nullable: bool, parent: int | None) -> int:
        return self.scene.add(name, _of(data_type), parent)

    def rename(self, column: int, name: str) -> None:
        self.scene.new[column].name = name

    def remove(self, column: int) -> None:
        self.scene.new[column].is_removed = True

    def add_header(self, name: str) -> int:
        self.scene.header_names.append(name)
        return len(self.scene.header_names) - 1

    def add_output(self, name: str) -> int:
        self.scene.outputs.append((name, []))
        return len(self.scene.outputs) - 1

    def add_output_column(self, output: int, name: str, data_type: wit.DataType, _nullable: bool) -> int:
        _, columns = self.scene.outputs[output]
        columns.append(Node(name, _of(data_type), None, []))
        return len(columns) - 1


class Changes(SceneHandle):
    need_values = Handle._ignore

    def __init__(self, scene: Scene, state: State) -> None:
        super().__init__(scene)
        self.state = state

        def given(key: str, default: object = 0) -> Callable[[], list[Any]]:
            return lambda: [change.get(key, default) for change in scene.given]

        self.scns, self.commit_scns = given("scn"), given("commit_scn")
        self.times, self.commit_times = given("time"), given("commit_time")
        self.transactions, self.users = given("xid", None), given("user", None)
        self.unknown_writes = given("has_unknown_write", False)

    def operations(self) -> list[wit.Operation]:
        return [wit.Operation(LETTERS.index(change["op"])) for change in self.scene.given]

    def cells(self, column: int) -> wit.Cells:
        return _encode(self.scene.old[column], self.scene.old[column].cells)

    def lob(self, column: int, image: int) -> Lob:
        return Lob(self.scene.old[column].cells[image])

    def set_cells(self, column: int, cells: wit.Cells) -> None:
        self.scene.new[column].cells = _decode(self.scene.new[column], cells)

    def set_lob(self, column: int, image: int, lob: Lob) -> None:
        self.scene.new[column].cells[image] = lob.cell_of(self.scene.new[column])

    def discard(self, changes: list[int]) -> None:
        for change in changes:
            self.scene.verdicts[change].is_dropped = True

    def set_operation(self, change: int, operation: wit.Operation) -> None:
        self.scene.verdicts[change].op = LETTERS[operation.value]

    def add_change(self, source: int, operation: wit.Operation, before: int | None, after: int | None) -> int:
        self.scene.verdicts.append(Verdict(source, LETTERS[operation.value], self._copy(before), self._copy(after)))
        return len(self.scene.verdicts) - 1

    def _copy(self, image: int | None) -> int | None:
        if image is None:
            return None
        for node in self.scene.new:
            node.cells.append(node.cells[image])
        return len(self.scene.new[0].cells) - 1

    def route(self, change: int, before: str | None, after: str | None) -> None:
        self.scene.verdicts[change].topics = (before, after)

    def set_header(self, change: int, header: int, value: bytes) -> None:
        self.scene.verdicts[change].headers[self.scene.header_names[header]] = value.decode(errors="replace")

    def set_output(
        self, output: int, sources: list[int], operations: list[wit.Operation], columns: list[wit.Cells]
    ) -> None:
        name, nodes = self.scene.outputs[output]
        images = zip(*(_decode(node, cells) for node, cells in zip(nodes, columns, strict=True)), strict=True)
        rows = (dict(zip((node.name for node in nodes), image, strict=True)) for image in images)
        for source, operation in zip(sources, operations, strict=True):
            self.scene.emit(source, name, LETTERS[operation.value], rows)

    def state_get(self, name: str, keys: list[row_host.StateKey]) -> list[bytes | None]:
        return [self.state.get((name, key.parent, key.child)) for key in keys]

    def state_list(self, name: str, parent: bytes) -> list[row_host.StateEntry]:
        entries = sorted(self.state.items())
        return [row_host.StateEntry(key[2], value) for key, value in entries if key[:2] == (name, parent)]

    def state_put(self, _change: int, name: str, key: row_host.StateKey, value: bytes) -> None:
        self.state[name, key.parent, key.child] = value

    def state_delete(self, _change: int, name: str, key: row_host.StateKey) -> None:
        self.state.pop((name, key.parent, key.child), None)

    def state_clear(self, _change: int, name: str) -> None:
        for key in [key for key in self.state if key[0] == name]:
            del self.state[key]


class LobPlan(SceneHandle):
    read = converts = Handle._ignore

    def remove(self, column: int) -> None:
        self.scene.new[column].is_removed = True

    def rewrite(self, column: int, data_type: wit.DataType) -> None:
        self.scene.new[column].type = _of(data_type)
        self.scene.rewritten.add(column)

    def add_field(self, column: int, name: str, data_type: wit.DataType, _nullable: bool) -> int:
        self.rewrite(column, RECORD._wit)
        self.scene.add(name, _of(data_type), column)
        return len(self.scene.fields(column)) - 1


class LobValue(Handle):
    def __init__(self, scene: Scene, verdict: Verdict, column: int, image: int) -> None:
        self.scene, self.column, self.image, self.node = scene, column, image, scene.new[column]
        self.operation = lambda: wit.Operation(LETTERS.index(verdict.op))
        self.is_before = lambda: image == verdict.before
        self.scn = lambda: scene.given[verdict.source].get("scn", 0)
        self.commit_scn = lambda: scene.given[verdict.source].get("commit_scn", 0)

    @classmethod
    def all(cls, scene: Scene) -> Iterator["LobValue"]:
        for verdict in scene.verdicts:
            for image in (verdict.before, verdict.after):
                for column in sorted(scene.rewritten):
                    if image is not None and scene.old[column].cells[image] not in (None, NOT_IN_REDO):
                        yield cls(scene, verdict, column, image)

    def content(self) -> Lob:
        return Lob(self.scene.old[self.column].cells[self.image])

    def cell(self, column: int) -> wit.Cells:
        return _encode(self.scene.old[column], [self.scene.old[column].cells[self.image]])

    def keep(self) -> None:
        self.set_lob(self.content())

    def set_null(self) -> None:
        self.node.cells[self.image] = None

    def set_lob(self, lob: Lob) -> None:
        self.node.cells[self.image] = lob.cell_of(self.node)

    def set_field(self, field: int, cell: wit.Cells) -> None:
        _, node = self.scene.fields(self.column)[field]
        self.node.cells[self.image], node.cells[self.image] = True, _decode(node, cell)[0]

    def set_field_lob(self, field: int, lob: Lob) -> None:
        _, node = self.scene.fields(self.column)[field]
        self.node.cells[self.image], node.cells[self.image] = True, lob.cell_of(node)
