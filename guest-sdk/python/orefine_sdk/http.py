"""Requests to the hosts of `grants.http`. The host makes them, and adds the operator's credentials."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from componentize_py_types import Err
from wit_world.imports import http, types

from .errors import Failure, TryLater


@dataclass(frozen=True)
class Response:
    status: int
    headers: list[tuple[str, str]]
    body: bytes

    def header(self, name: str) -> str | None:
        return next((value for found, value in self.headers if found.lower() == name.lower()), None)

    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return json.loads(self.body)

    def error_for_status(self) -> Self:
        """Raises `TryLater` for 408, 429 and 5xx, and `Failure` for any other status outside 2xx."""
        if self.status in (408, 429) or self.status >= 500:
            raise TryLater(f"the server answered {self.status}")
        if not 200 <= self.status < 300:
            raise Failure(f"the server answered {self.status}")
        return self


def send(method: str, url: str, *, headers: Mapping[str, str] | None = None, body: bytes | str = b"") -> Response:
    """Any status is a response. No answer at all raises `TryLater`."""
    fields = [http.Header(name, value) for name, value in (headers or {}).items()]
    try:
        response = http.send(http.Request(method, url, fields, body.encode() if isinstance(body, str) else body))
    except Err as error:
        kind = TryLater if isinstance(error.value, types.Failure_TryLater) else Failure
        raise kind(error.value.value) from None
    return Response(response.status, [(header.name, header.value) for header in response.headers], response.body)


def get(url: str) -> Response:
    return send("GET", url)


def post_json(url: str, value: object) -> Response:
    body = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return send("POST", url, headers={"content-type": "application/json"}, body=body)
