"""Uses each part of the Python SDK. `plugin.js` does the same, and must give the same output."""

import logging
import os
import random
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

import orefine_sdk as sdk
from orefine_sdk import Operation, export, state, store


@dataclass
class Config:
    mode: Annotated[
        Literal["echo", "reshape", "remember", "throw", "forget", "mistype", "return", "random"], "What to do"
    ]
    shout: list[str] = field(default_factory=list)
    offload: list[str] = field(default_factory=list)
    numbers: list[str] = field(default_factory=list)


class Echo(sdk.RowTransform):
    def __init__(self, numbers: list[str], table: sdk.Plan) -> None:
        self.columns = [
            table.rewrite(column) for column in table.columns if column not in table.key and column.type != sdk.RECORD
        ]
        self.numbers = {table.add(f"N{index}", sdk.NUMBER): Decimal(text) for index, text in enumerate(numbers)}

    def batch(self, rows: Sequence[sdk.Row]) -> None:
        for row in rows:
            for column in self.columns:
                row.map(column, lambda value: value)
            for column, number in self.numbers.items():
                row.fill(column, number)


class Reshape(sdk.RowTransform):
    def __init__(self, table: sdk.Plan) -> None:
        self.id = table.read("ID", sdk.NUMBER)
        self.price = table.rewrite("PRICE", sdk.NUMBER)
        self.name = table.read("NAME", sdk.TEXT)
        self.length = table.replace(self.name, sdk.INT32)
        self.made = table.rewrite("MADE", sdk.DATE)
        self.part = table.add("PART", sdk.INT32, nullable=False)
        self.origin = table.add("ORIGIN", sdk.RECORD)
        self.scn = table.add("SCN", sdk.INT64, parent=self.origin)
        self.is_new = table.add("IS_NEW", sdk.BOOLEAN, parent=self.origin)
        self.header = table.add_header("operation")
        table.rename("CODE", "TAG")
        table.remove("WEIGHT")
        table.set_key([self.id, self.part])
        table.routes()

    def row(self, row: sdk.Row) -> None:
        if row.operation is Operation.DELETE:
            row.discard()
            return
        self.write(row, 1)
        row.set_header(self.header, row.operation.name.lower())
        if row.operation is Operation.UPDATE:
            row.route_between("old", "new")
        elif row.after and row.after.get(self.name):
            copy = row.add_change(Operation.INSERT)
            copy.route("copies")
            self.write(copy, 2)

    def write(self, row: sdk.Row, part: int) -> None:
        row.map(self.price, lambda price: price * 100)
        row.map(self.made, lambda made: sdk.Moment.from_datetime(made.to_datetime() + timedelta(days=1)))
        row.derive(self.name, self.length, lambda name: len(name.encode()))
        row.fill(self.part, part)
        row.fill(self.origin, True)
        row.fill(self.scn, row.scn)
        row.fill(self.is_new, row.before is None)


class Mistakes(sdk.RowTransform):
    def __init__(self, mode: str, table: sdk.Plan) -> None:
        self.mode = mode
        self.name: sdk.Column[Any] = table.rewrite("NAME")

    def row(self, row: sdk.Row) -> Any:
        logging.getLogger(__name__).warning("about to %s", self.mode)
        if self.mode == "throw":
            raise ValueError("thrown on purpose")
        if self.mode == "mistype":
            row.fill(self.name, 5)  # mistyped on purpose
        if self.mode == "random":
            row.fill(self.name, f"{random.random()} {secrets.token_hex(8)} {int(time.time())}")
        if self.mode == "forget" and row.after:
            row.after[self.name] = "hidden"
        return False if self.mode == "return" else None


class RememberKinds(sdk.RowTransform):
    def __init__(self, table: sdk.Plan) -> None:
        self.kinds, self.id, self.name = state.Map("kinds", table.identity), table.read("ID"), table.read("NAME")
        table.flow("other-rows", [self.name], "same")

    def row(self, row: sdk.Row) -> None:
        if row.after:
            self.kinds.put(row, state.pack([row.after[self.id]]), state.pack([row.after[self.name], row.time]))
        elif row.operation == Operation.TRUNCATE:
            self.kinds.clear(row)


class RememberThings(sdk.RowTransform):
    """Adds each thing's kind, and keeps a table of the names that it has had."""

    def __init__(self, table: sdk.Plan) -> None:
        [parent] = table.watched
        self.kinds, self.names = state.Map("kinds", parent.identity), state.Map("names")
        self.id, self.kind, self.name = (table.read(column) for column in ("ID", "KIND", "NAME"))
        self.kind_name, self.output = table.add("KIND_NAME", parent.columns[1].type), table.add_output("NAMES")
        self.id_out, self.name_out = self.output.add_key("ID", self.id.type), self.output.add_key("NAME", sdk.TEXT)
        table.flow(self.id_out, [self.id], "same")
        table.flow(self.name_out, [self.name], part="all")
        table.flow(self.kind_name, [])
        table.flow("verdict", [])
        table.remember()

    def batch(self, rows: Sequence[sdk.Row]) -> None:
        keys = [state.pack([row.images[-1][self.kind]]) for row in rows]
        for row, found in zip(rows, self.kinds.get_many(rows[0], keys), strict=True):
            number, name = row.images[-1][self.id], row.images[-1][self.name]
            thing, child = state.pack([number]), state.pack([name])
            row.fill(self.kind_name, state.unpack(found)[0] if found else None)
            if row.has_unknown_write:
                row.need_values()
            if not row.after:
                for old in self.names.children(row, thing):
                    self.names.delete(row, thing, child=old)
                    image = {self.id_out: number, self.name_out: state.unpack(old)[0]}
                    row.emit(self.output, Operation.DELETE, before=image)
            elif self.names.get(row, thing, child=child) is None:
                self.names.put(row, thing, "", child=child)
                row.emit(self.output, Operation.INSERT, after={self.id_out: number, self.name_out: name})


def start(config: Config, setup: sdk.Setup) -> None:
    if config.mode == "remember":
        setup.keep_state("1")
        setup.watch("SHOP.KINDS")


def rows(config: Config, table: sdk.Plan) -> sdk.RowTransform:
    if config.mode == "remember":
        return RememberKinds(table) if table.is_watched else RememberThings(table)
    return (
        Echo(config.numbers, table)
        if config.mode == "echo"
        else Reshape(table)
        if config.mode == "reshape"
        else Mistakes(config.mode, table)
    )


class Shout(sdk.LobTransform):
    def __init__(self, column: sdk.LobPlan) -> None:
        column.rewrite(sdk.CLOB)

    def lob(self, value: sdk.LobValue) -> None:
        writer = sdk.LobWriter()
        for line in value.content.open_text():
            writer.write(line.upper().encode())
        value.set_lob(writer.finish())


class Offload(sdk.LobTransform):
    def __init__(self, column: sdk.LobPlan) -> None:
        self.id = column.read("ID", sdk.NUMBER)
        self.url = column.field("URL", sdk.TEXT)
        self.tail = column.field("TAIL", sdk.RAW)

    def lob(self, value: sdk.LobValue) -> None:
        value[self.url] = store.put(f"{value.get(self.id)}/{value.content.sha256()[:4].hex()}", value.content)
        file = value.content.open()
        file.seek(-2, os.SEEK_END)
        value[self.tail] = file.read()


export(
    Config,
    rows=rows,
    start=start,
    lobs=lambda config, column: Shout(column) if column.column.name in config.shout else Offload(column),
    lob_columns=lambda config, table: [table.find(name) for name in config.shout + config.offload],
    request_store="to offload",
)
