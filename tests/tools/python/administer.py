"""Do to a broker what its operator would.

usage: administer.py BROKERS create TOPIC [SETTING=VALUE]...
       administer.py BROKERS delete TOPIC
       administer.py BROKERS describe TOPIC
       administer.py BROKERS partitions TOPIC COUNT
       administer.py BROKERS grant USER ACLS_AS_JSON
"""

import json
import re
import sys
from typing import Any

from confluent_kafka import admin as untyped

admin: Any = untyped


def constant(name: str) -> str:
    """`DescribeConfigs` as `DESCRIBE_CONFIGS`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper()


def main() -> None:
    brokers, action, name, *more = sys.argv[1:]
    client = admin.AdminClient({"bootstrap.servers": brokers})
    if action == "create":
        futures = client.create_topics([admin.NewTopic(name, 1, config=dict(pair.split("=") for pair in more))])
    elif action == "delete":
        futures = client.delete_topics([name])
    elif action == "describe":
        futures = client.describe_configs([admin.ConfigResource("topic", name)])
    elif action == "partitions":
        futures = client.create_partitions([admin.NewPartitions(name, int(more[0]))])
    else:
        futures = client.create_acls(
            [
                admin.AclBinding(
                    constant(acl["resource"]), acl["name"], "LITERAL", f"User:{name}", "*", constant(operation), "ALLOW"
                )
                for acl in json.loads(more[0])
                for operation in acl["operations"]
            ]
        )
    for future in futures.values():
        print(json.dumps({key: entry.value for key, entry in (future.result() or {}).items()}))


if __name__ == "__main__":
    main()
