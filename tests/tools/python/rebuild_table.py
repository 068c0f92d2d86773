"""Rebuild a table from `flat` files with DuckDB, and print its rows as JSON lines.

usage: rebuild_table.py FOLDER KEY_COLUMN
"""

import json
import sys
from importlib.resources import files
from pathlib import Path

import duckdb
from avro_json import plain


def main() -> None:
    folder, key = sys.argv[1:]
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    extension = next(Path(str(files("duckdb_extension_avro"))).rglob("avro.duckdb_extension"))
    database.load_extension(str(extension))
    paths = [str(path) for path in Path(folder).glob("*.avro")]
    changes = " UNION ALL BY NAME ".join("FROM read_avro(?)" for _ in paths)
    rows = database.execute(
        f"""SELECT * EXCLUDE (__op, __position) FROM ({changes})
            QUALIFY row_number() OVER (PARTITION BY "{key}" ORDER BY __position DESC) = 1 AND __op <> 'd'
            ORDER BY "{key}" """,
        paths,
    )
    names = [column[0] for column in rows.description]
    for row in rows.fetchall():
        print(json.dumps(plain(dict(zip(names, row, strict=True)))))


if __name__ == "__main__":
    main()
