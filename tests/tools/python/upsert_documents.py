"""Apply a `debezium` topic to PostgreSQL's table `documents`, keeping the columns that redo lacks.

usage: upsert_documents.py BROKERS TOPIC REGISTRY POSTGRES_URL

The topic has one partition, so a key change's delete is seen before its create.
"""

import json
import sys
from typing import Any

import psycopg
from psycopg.types.json import Jsonb
from read_topics import Decoder, committed

MARKER = "__debezium_unavailable_value"


def is_unavailable(value: Any) -> bool:
    return MARKER in (value.values() if isinstance(value, dict) else [value])


def main() -> None:
    brokers, topic, registry, url = sys.argv[1:]
    decoder = Decoder(registry, {})
    with psycopg.connect(url) as database:
        database.execute("CREATE TABLE documents (key jsonb PRIMARY KEY, content jsonb)")
        for message in committed(brokers, topic):
            key, value = Jsonb(decoder.decode(message.key())), decoder.decode(message.value())
            headers: Any = dict(message.headers() or [])
            if value is None:
                continue
            if value["after"] is not None:
                known = {name: field for name, field in value["after"].items() if not is_unavailable(field)}
                database.execute(
                    """INSERT INTO documents VALUES (%s, %s)
                       ON CONFLICT (key) DO UPDATE SET content = documents.content || excluded.content""",
                    [key, Jsonb(known)],
                )
            elif new_key := headers.get("__debezium.newkey"):
                database.execute("UPDATE documents SET key = %s WHERE key = %s", [Jsonb(json.loads(new_key)), key])
            else:
                database.execute("DELETE FROM documents WHERE key = %s", [key])


if __name__ == "__main__":
    main()
