"""Print every committed record of the topics whose names hold TEXT, as JSON lines.

usage: read_topics.py BROKERS TEXT [REGISTRY]

Records in Confluent's framing are decoded by its own client, which uses fastavro. Those in Avro's
single-object encoding are decoded by fastavro, with the schemas found on the same topics.
"""

import io
import json
import sys
from collections.abc import Iterator
from typing import Any

import fastavro
from avro_json import plain
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition
from fastavro.schema import fingerprint, to_parsing_canonical_form

PATIENCE = 240


def committed(brokers: str, text: str) -> Iterator[Message]:
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": "unused",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
            "fetch.wait.max.ms": 10,
        }
    )
    topics = consumer.list_topics(timeout=PATIENCE).topics
    unread = {(name, number) for name, topic in topics.items() if text in name for number in topic.partitions}
    consumer.assign([TopicPartition(name, number, OFFSET_BEGINNING) for name, number in unread])
    while unread:
        message = consumer.poll(PATIENCE)
        if message is None:
            sys.exit(f"no end came for {unread}")
        error = message.error()
        if error is None:
            yield message
        elif error.code() == KafkaError._PARTITION_EOF:
            unread = {place for place in unread if place != (message.topic(), message.partition())}
        else:
            raise KafkaException(error)
    consumer.close()


def schemas_by_fingerprint(messages: list[Message]) -> dict[bytes, Any]:
    schemas = {}
    for message in messages:
        if str(message.topic()).endswith("schemas") and (value := message.value()):
            schema = json.loads(value)
            schemas[bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))] = schema
    return schemas


class Decoder:
    def __init__(self, registry: str | None, schemas: dict[bytes, Any]) -> None:
        self.schemas = schemas
        self.framed: Any = None
        if registry:
            from confluent_kafka.schema_registry import SchemaRegistryClient
            from confluent_kafka.schema_registry.avro import AvroDeserializer

            self.framed = AvroDeserializer(SchemaRegistryClient({"url": registry}))

    def decode(self, data: bytes | None) -> Any:
        if data is None:
            return None
        if data[:2] == b"\xc3\x01":
            return plain(fastavro.schemaless_reader(io.BytesIO(data[10:]), self.schemas[data[2:10]], None))
        if data[:1] == b"\x00" and self.framed:
            return plain(self.framed(data, None))
        try:
            return json.loads(data)
        except ValueError:
            return data.decode(errors="replace")


def as_hex(data: bytes | str | None) -> str | None:
    return None if data is None else (data.encode() if isinstance(data, str) else data).hex()


def main() -> None:
    brokers, text, *registry = sys.argv[1:]
    messages = sorted(committed(brokers, text), key=lambda m: (m.topic(), m.partition(), m.offset()))
    decoder = Decoder(registry[0] if registry else None, schemas_by_fingerprint(messages))
    for message in messages:
        headers: Any = message.headers() or []
        record = {
            "topic": message.topic(),
            "partition": message.partition(),
            "key": decoder.decode(message.key()),
            "value": decoder.decode(message.value()),
            "raw_key": as_hex(message.key()),
            "raw_value": as_hex(message.value()),
            "headers": [[name, as_hex(value)] for name, value in headers],
        }
        print(json.dumps(record))


if __name__ == "__main__":
    main()
