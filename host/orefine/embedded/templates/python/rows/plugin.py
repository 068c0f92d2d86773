from dataclasses import dataclass
from typing import Annotated

from orefine_sdk import TEXT, Plan, Row, RowTransform, export


@dataclass
class Config:
    column: Annotated[str, "The column to put in lower case"]


class Lowercase(RowTransform):
    def __init__(self, config: Config, table: Plan) -> None:
        self.column = table.rewrite(config.column, TEXT)

    def row(self, row: Row) -> None:
        row.map(self.column, str.lower)  # The before image, the after image and the key alike.


export(Config, rows=Lowercase)
