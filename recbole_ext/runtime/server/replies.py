"""What is sent to a client, and a reply that says no."""

import json
from typing import NamedTuple

_LONGEST_DETAIL = 2000
_HEADERS = {401: ((b"www-authenticate", b"Bearer"),), 503: ((b"retry-after", b"1"),)}

Headers = tuple[tuple[bytes, bytes], ...]


class Reply(NamedTuple):
    """`version` is that of the model that answered. `logged` has more for the request log."""

    body: bytes
    status: int = 200
    content_type: bytes = b"application/json"
    headers: Headers = ()
    version: str | None = None
    logged: bytes = b""


class Refused(Exception):
    def __init__(self, status: int, detail: str, headers: Headers = ()) -> None:
        super().__init__(detail)
        body = json.dumps({"detail": detail[:_LONGEST_DETAIL]}).encode()
        self.reply = Reply(body, status, headers=_HEADERS.get(status, headers))
