"""What a row plugin does to one version of a table."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar, overload

from wit_world.imports import row_host, schema

from .data_types import DataType
from .outputs import Output, OutputField
from .table import Column, Table

T = TypeVar("T")


@dataclass(frozen=True)
class Header:
    """A Kafka header that the plan declared."""

    index: int


class Plan(Table):
    """Columns that the plan does not name pass untouched, and never enter the plugin."""

    def __init__(self, table: schema.Table, plan: row_host.RowPlan) -> None:
        super().__init__(table)
        self._plan = plan
        self._read: dict[int, Column[Any]] = {}
        self._written: dict[int, Column[Any]] = {}

    def skip(self) -> None:
        """Asks for no rows of this table. Renames, removals and a new key still apply."""
        self._plan.skip()

    @overload
    def read(self, column: Column[Any] | str, expected: DataType[T]) -> Column[T]: ...
    @overload
    def read(self, column: Column[Any] | str) -> Column[Any]: ...
    def read(self, column: Column[Any] | str, expected: DataType[Any] | None = None) -> Column[Any]:
        """Lets rows read the column. It must be of the `expected` kind, whatever its size."""
        found = self._resolve(column, expected)
        self._plan.read(found.index)
        self._read[found.index] = found
        for field in self.columns:
            if field.parent == found.index:
                self.read(field)
        return found

    @overload
    def rewrite(self, column: Column[Any] | str, expected: DataType[T], *, nullable: bool = False) -> Column[T]: ...
    @overload
    def rewrite(self, column: Column[Any] | str, *, nullable: bool = False) -> Column[Any]: ...
    def rewrite(
        self, column: Column[Any] | str, expected: DataType[Any] | None = None, *, nullable: bool = False
    ) -> Column[Any]:
        """Reads the column, and writes each value anew with the same type. The old values count as hidden.

        `nullable` lets it be NULL even if it could not before.
        """
        return self._replace(self.read(self._resolve(column, expected)), None, nullable)

    def replace(self, column: Column[Any] | str, to: DataType[T], *, nullable: bool = False) -> Column[T]:
        """As `rewrite`, with another type. Read the old column, and write the one that this returns."""
        return self._replace(self.read(column), to, nullable)

    def _replace(self, old: Column[Any], to: DataType[Any] | None, nullable: bool) -> Column[Any]:
        new = replace(old, type=to or old.type, nullable=nullable or old.nullable)
        self._plan.replace(new.index, to._wit if to else None, new.nullable)
        self._written[new.index] = new
        return new

    def converts(self, column: Column[Any]) -> None:
        """Says that a rewritten column holds the same values in another form, so nothing is hidden."""
        self._plan.converts(column.index)

    def keeps_distinct(self, column: Column[Any]) -> None:
        """Says that a rewritten column's distinct values stay distinct, which a key column needs."""
        self._plan.keeps_distinct(column.index)

    def add(
        self, name: str, data_type: DataType[T], *, nullable: bool = True, parent: Column[Any] | None = None
    ) -> Column[T]:
        """Adds a column, or a field to the record `parent`. It is NULL where the plugin does not write it."""
        record = parent.index if parent else None
        added = Column(self._plan.add(name, data_type._wit, nullable, record), name, data_type, nullable, parent=record)
        self._written[added.index] = added
        return added

    def rename(self, column: Column[Any] | str, name: str) -> None:
        self._plan.rename(self._resolve(column).index, name)

    def remove(self, column: Column[Any] | str) -> None:
        """Drops the column; its values count as hidden. A key column needs `set_key`."""
        self._plan.remove(self._resolve(column).index)

    def set_key(self, columns: Iterable[Column[Any] | str]) -> None:
        self._plan.set_key([self._resolve(column).index for column in columns])

    def add_header(self, name: str) -> Header:
        return Header(self._plan.add_header(name))

    def routes(self) -> None:
        """Allows `Row.route`."""
        self._plan.routes()

    def remember(self) -> None:
        """Says that the plugin's state is made from this table's changes, and allows writes to it.

        A watched table needs no such call. The table must have a key.
        """
        self._plan.remember()

    def add_output(self, name: str) -> Output:
        """Declares a further table, for `Row.emit`. A truncate of this table is one of the output too."""
        return Output(self._plan, name)

    def flow(
        self,
        target: Column[Any] | OutputField[Any] | Header | Literal["topic", "verdict", "other-rows"],
        sources: Iterable[Column[Any]],
        form: Literal["same", "pseudonym", "other"] = "other",
        *,
        part: str | None = None,
    ) -> None:
        """Says that `target` is made from these columns, which the plan reads, in this form or of this `part` only.

        A target with no such call counts as made from all that the plan reads, so the host refuses a later plugin
        that hides one of those columns. With no sources, `"verdict"` says that no change is dropped, and
        `"other-rows"` that nothing remembered of a row shows in another.
        """
        forms: dict[str, row_host.FlowForm] = {
            "same": row_host.FlowForm_Same(),
            "pseudonym": row_host.FlowForm_Pseudonym(),
            "other": row_host.FlowForm_Other(),
        }
        shown = forms[form] if part is None else row_host.FlowForm_Part(part)
        self._plan.flow(_flow_target(target), [column.index for column in sources], shown)


def _flow_target(target: Column[Any] | OutputField[Any] | Header | str) -> row_host.FlowTarget:
    match target:
        case Column():
            return row_host.FlowTarget_Column(target.index)
        case OutputField():
            return row_host.FlowTarget_OutputColumn((target.output, target.index))
        case Header():
            return row_host.FlowTarget_Header(target.index)
        case "topic":
            return row_host.FlowTarget_Topic()
        case "verdict":
            return row_host.FlowTarget_Verdict()
        case "other-rows":
            return row_host.FlowTarget_OtherRows()
    raise ValueError(f"a flow has no target `{target}`")
