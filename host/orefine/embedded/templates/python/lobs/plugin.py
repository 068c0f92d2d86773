from dataclasses import dataclass
from typing import Annotated

from orefine_sdk import INT64, LobPlan, LobTransform, LobValue, export


@dataclass
class Config:
    column: Annotated[str, "The LOB column whose lines are counted"]


class CountLines(LobTransform):
    """Replaces a LOB by a record that says how many lines it has."""

    def __init__(self, config: Config, column: LobPlan) -> None:
        self.lines = column.field("LINES", INT64, nullable=False)

    def lob(self, value: LobValue) -> None:
        # The content streams from the host, so it may be larger than the plugin's memory.
        file = value.content.open()
        value[self.lines] = sum(chunk.count(b"\n") for chunk in iter(file.read1, b""))


export(Config, lobs=CountLines, lob_columns=lambda config, table: table.select(config.column))
