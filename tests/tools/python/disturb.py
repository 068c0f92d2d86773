"""Do to a topic what an operator's mistake, or another program, would.

usage: disturb.py BROKERS recreate TOPIC [SETTING=VALUE]...
       disturb.py BROKERS cut TOPIC OFFSET          delete the records before OFFSET; -1 is the end
       disturb.py BROKERS widen TOPIC PARTITIONS
       disturb.py BROKERS write TOPIC KEY VALUE
       disturb.py BROKERS write-and-hang TOPIC KEY VALUE     in a transaction that stays open
"""

import os
import sys
import time
from typing import Any

from confluent_kafka import KafkaException, Producer, TopicPartition
from confluent_kafka import admin as untyped

admin: Any = untyped


def finish(futures: dict[Any, Any]) -> None:
    for future in futures.values():
        future.result()


def recreate(client: Any, topic: str, settings: list[str]) -> None:
    finish(client.delete_topics([topic]))
    finish(client.create_topics([admin.NewTopic(topic, 1, config=dict(pair.split("=") for pair in settings))]))
    # The broker follows the controller a moment later.
    time.sleep(1)


def write(brokers: str, topic: str, key: str, value: str, hangs: bool) -> None:
    producer = Producer({"bootstrap.servers": brokers} | ({"transactional.id": f"other-{topic}"} if hangs else {}))
    if hangs:
        producer.init_transactions()
        producer.begin_transaction()
    failures: list[Any] = []
    producer.produce(topic, value, key, partition=0, on_delivery=lambda error, _: failures.append(error))
    producer.flush()
    if failures[0]:
        raise KafkaException(failures[0])
    os._exit(0)


def main() -> None:
    brokers, action, topic, *more = sys.argv[1:]
    client = admin.AdminClient({"bootstrap.servers": brokers})
    if action == "recreate":
        recreate(client, topic, more)
    elif action == "cut":
        finish(client.delete_records([TopicPartition(topic, 0, int(more[0]))]))
    elif action == "widen":
        finish(client.create_partitions([admin.NewPartitions(topic, int(more[0]))]))
    else:
        write(brokers, topic, more[0], more[1], action == "write-and-hang")


if __name__ == "__main__":
    main()
