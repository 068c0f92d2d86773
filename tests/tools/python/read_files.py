"""Print the records of a folder's Avro container files, read by fastavro in name order, as JSON lines."""

import json
import sys
from pathlib import Path

import fastavro
from avro_json import plain


def main() -> None:
    for path in sorted(Path(sys.argv[1]).glob("*.avro")):
        with path.open("rb") as file:
            for record in fastavro.reader(file):
                print(json.dumps(plain(record)))


if __name__ == "__main__":
    main()
