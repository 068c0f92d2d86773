"""The stand-in's state in one test: the table and the changes, as they came in and as they will go out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ..data_types import RECORD, DataType
from ..values import NOT_IN_REDO

Change: TypeAlias = dict[str, Any]
Columns: TypeAlias = Mapping[str, "DataType[Any] | Columns"]

LETTERS = "cudtr"
"""In the order of the contract's operations."""
_SIDES = {"c": ["after"], "u": ["before", "after"], "d": ["before"], "t": [], "r": ["after"]}


@dataclass(frozen=True)
class Table:
    """`Table("SHOP.PEOPLE", {"ID": NUMBER, "EMAIL": TEXT}, key=["ID"])`. A dict in place of a type is a record."""

    name: str
    columns: Columns
    key: Sequence[str] = ()

    def matches(self, glob: str) -> bool:
        """A glob over `[PDB.]OWNER.TABLE` need not name the PDB."""
        names = (self.name, ".".join(self.name.split(".")[-2:]))
        return any(re.fullmatch(_regex(glob.upper()), name.upper()) for name in names)


@dataclass
class Node:
    """A column or a field, with a cell for each image."""

    name: str
    type: DataType[Any]
    parent: int | None
    cells: list[Any]
    is_removed: bool = False


@dataclass
class Verdict:
    """What becomes of a change. `source` is the one that came in, which it is or follows."""

    source: int
    op: str
    before: int | None
    after: int | None
    is_dropped: bool = False
    topics: tuple[str | None, str | None] = (None, None)
    headers: dict[str, str] = field(default_factory=dict)


class Scene:
    def __init__(self, table: Table, changes: Sequence[Change]) -> None:
        self.table, self.given = table, changes
        self.header_names: list[str] = []
        self.outputs: list[tuple[str, list[Node]]] = []
        self.emitted: list[tuple[int, Change]] = []
        """The changes of output tables, each after the number of the change that it follows."""
        self.rewritten: set[int] = set()
        """The columns that get LOB calls."""
        self.verdicts: list[Verdict] = []
        rows: list[Any] = []
        for source, change in enumerate(changes):
            images = {side: len(rows) + number for number, side in enumerate(_SIDES[change["op"]])}
            rows.extend(change[side] for side in images)
            self.verdicts.append(Verdict(source, change["op"], images.get("before"), images.get("after")))
        self.image_count = len(rows)
        self.old: list[Node] = []
        # Fields come after all top-level columns. The list grows while it is read.
        records: list[tuple[int | None, Columns, list[Any]]] = [(None, table.columns, rows)]
        for parent, columns, values in records:
            if unknown := {name for row in values if isinstance(row, dict) for name in row} - set(columns):
                raise LookupError(f"the test's table has no column {min(unknown)}")
            for name, kind in columns.items():
                cells = [row.get(name, NOT_IN_REDO) if isinstance(row, dict) else row for row in values]
                if not isinstance(kind, DataType):
                    records.append((len(self.old), kind, cells))
                    kind, cells = RECORD, [isinstance(cell, dict) or cell for cell in cells]
                self.old.append(Node(name, kind, parent, cells))
        self.new = [Node(node.name, node.type, node.parent, list(node.cells)) for node in self.old]

    def add(self, name: str, data_type: DataType[Any], parent: int | None) -> int:
        self.new.append(Node(name, data_type, parent, [None] * self.image_count))
        return len(self.new) - 1

    def fields(self, parent: int | None) -> list[tuple[int, Node]]:
        return [(index, node) for index, node in enumerate(self.new) if node.parent == parent and not node.is_removed]

    def select(self, pattern: str) -> list[int]:
        """By the engine's rules: a name is first taken as it stands, and then as a glob."""
        paths: list[str] = []
        for node in self.old:
            paths.append(node.name.upper() if node.parent is None else f"{paths[node.parent]}.{node.name.upper()}")
        wanted = pattern.strip().upper()
        candidates = [index for index, node in enumerate(self.old) if node.parent is None or "." in pattern]
        literal = [index for index in candidates if paths[index] == wanted]
        return literal or [index for index in candidates if re.fullmatch(_regex(wanted), paths[index], re.DOTALL)]

    def next_scene(self) -> "Scene":
        """What the next transform of the same plugin gets."""

        def columns(parent: int | None) -> Columns:
            return {it.name: columns(index) if it.type == RECORD else it.type for index, it in self.fields(parent)}

        changes = [given | change for given, change in zip(self.given, self.output(), strict=True)]
        return Scene(Table(self.table.name, columns(None), self.table.key), changes)

    def emit(self, source: int, table: str, op: str, rows: Iterator[dict[str, Any]]) -> None:
        """Takes the change's images from `rows`."""
        self.emitted.append((source, {"op": op, "table": table} | {side: next(rows) for side in _SIDES[op]}))

    def output(self) -> list[Change]:
        changes = []
        for verdict in (verdict for verdict in self.verdicts if not verdict.is_dropped):
            moves = verdict.op == "u" and verdict.topics[0] != verdict.topics[1]
            changes += [(verdict.source, self._change(verdict, op)) for op in ("dc" if moves else verdict.op)]
        return [change for _, change in sorted(changes + self.emitted, key=lambda pair: pair[0])]

    def _change(self, verdict: Verdict, op: str) -> Change:
        change: Change = {"op": op}
        for side in _SIDES[op]:
            images = [verdict.before, verdict.after] if side == "before" else [verdict.after, verdict.before]
            change[side] = self._row(None, next(image for image in images if image is not None))
        extras = {"topic": verdict.topics[op != "d"], "headers": verdict.headers}
        return change | {name: value for name, value in extras.items() if value}

    def _row(self, parent: int | None, image: int) -> dict[str, Any]:
        cells = ((index, node, node.cells[image]) for index, node in self.fields(parent))
        return {
            node.name: self._row(index, image) if node.type == RECORD and cell else cell
            for index, node, cell in cells
            if cell is not NOT_IN_REDO
        }


def _regex(glob: str) -> str:
    regex, depth = "", 0
    for token in re.findall(r"\\.|\[[!^]?\]?[^\]]*\]|.", glob, re.DOTALL):
        depth += {"{": 1, "}": -1}.get(token, 0)
        if token.startswith("[") and len(token) > 1:
            regex += re.sub(r"^\[!", "[^", token.replace("\\", "\\\\"))
        else:
            regex += {"*": ".*", "?": ".", "{": "(?:", "}": ")", ",": "|" if depth else ","}.get(token) or re.escape(
                token[-1]
            )
    return regex
