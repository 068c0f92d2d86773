"""The folder or S3 prefix of `grants.store`."""

from wit_world.imports import store

from .lob import Lob


def put(name: str, content: Lob | bytes | str, content_type: str | None = None) -> str:
    """Stores an object under `name`, which is relative to the grant, and returns its URL once it is durable.

    A call may be repeated, so derive the name from the content or the key.
    """
    return store.put(name, Lob.of(content)._handle, content_type)
