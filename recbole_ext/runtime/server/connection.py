"""A connection that waits for its client only so long, and holds only so much. Uvicorn's has no limits."""

import asyncio
import json
from typing import Literal

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from recbole_ext.runtime.server import limits

_LATE = json.dumps({"detail": f"The request did not arrive whole in {limits.SECONDS_TO_SEND} seconds."})
_LATE_REPLY = (
    "HTTP/1.1 408 Request Timeout\r\ncontent-type: application/json\r\nconnection: close\r\n"
    f"content-length: {len(_LATE)}\r\n\r\n{_LATE}"
).encode()


class _JoiningTransport:
    """Uvicorn writes a reply's head and its body apart, which takes two packets."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._write, self.close, self.is_closing = transport.write, transport.close, transport.is_closing
        self._head = b""

    def write(self, data: bytes) -> None:
        # Every reply of 200 has a body, since no route takes HEAD.
        if data.startswith(b"HTTP/1.1 200"):
            self._head = data
        else:
            head, self._head = self._head, b""
            self._write(head + data)


class Connection(HttpToolsProtocol):
    # What the client has to do. It is None while the server works.
    _awaited: Literal["start", "send", "read"] | None = None
    _timer: asyncio.TimerHandle | None = None
    _since = 0.0
    # The parser keeps all of the headers until they end.
    _bytes_of_headers = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()
        if len(self.connections) > limits.MOST_CONNECTIONS:
            # Turning the newcomer away would let idle connections lock everybody out.
            waited_for = (each for each in self.connections if isinstance(each, Connection) and each._awaited)
            min(waited_for, key=lambda each: (each._awaited == "read", each._since))._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._awaited = None
        if self._timer:
            self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._bytes_of_headers += len(data)
        try:
            while data:
                data = self._feed(data)
        except httptools.HttpParserError:
            self.send_400_response("The request is not valid HTTP, or too many were sent at once.")
        else:
            if self._bytes_of_headers > limits.MOST_BYTES_OF_HEADERS:
                self.send_400_response(f"The headers have more than {limits.MOST_BYTES_OF_HEADERS:,} bytes.")
        self._watch(is_sending=True)

    def _feed(self, data: bytes) -> bytes:
        """Returns what is to be parsed again.

        Java and curl may offer HTTP/2, and the parser then skips the body. So it gets the request once more,
        without the offer.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            if (method := self.parser.get_method()) == b"CONNECT":
                raise httptools.HttpParserError from None
            lines = [b"%b %b HTTP/%b" % (method, self.url, self.parser.get_http_version().encode())]
            lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
            self.parser = httptools.HttpRequestParser(self)
            return b"\r\n".join([*lines, b"", data[upgrade.args[0] :]])
        return b""

    def _should_upgrade(self) -> bool:
        """So that Uvicorn starts no answer to a request that `_feed` will parse again."""
        return True

    def on_message_begin(self) -> None:
        if len(self.pipeline) >= limits.MOST_PIPELINED:
            raise httptools.HttpParserError
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        if self.cycle:
            self.cycle.transport = _JoiningTransport(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._bytes_of_headers = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._bytes_of_headers = 0
        super().on_message_complete()
        if self.cycle and self.cycle.response_complete:
            self.cycle.more_body = False

    def on_response_complete(self) -> None:
        if self.cycle.response_complete:
            # A refusal leaves the body unread.
            self.cycle.body = bytearray()
        super().on_response_complete()
        self._awaited = None
        self._watch()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._watch()

    def _watch(self, is_sending: bool = False) -> None:
        """The clock starts when the client's task changes, so a slow drip does not set it back."""
        before = self._awaited
        if self.flow.write_paused:
            self._awaited = "read"
        elif self.pipeline or (self.cycle and not self.cycle.more_body and not self.cycle.response_complete):
            self._awaited = None
        else:
            self._awaited = "send" if is_sending or before == "send" else "start"
        if self._awaited and self._awaited != before:
            self._since = self.loop.time()
            # To set a timer for each request would be slow, so one that is due sooner is kept.
            if not self._timer or self._timer.when() > self._deadline:
                self._set_timer()

    @property
    def _deadline(self) -> float:
        return self._since + (limits.SECONDS_TO_READ if self._awaited == "read" else limits.SECONDS_TO_SEND)

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_at(self._deadline, self._check_time)

    def _check_time(self) -> None:
        self._timer = None
        if self._awaited and self.loop.time() < self._deadline:
            self._set_timer()
        elif self._awaited:
            self._time_out()

    def _time_out(self) -> None:
        is_refused = self.cycle and self.cycle.more_body and self.cycle.response_started
        if self._awaited == "send" and not is_refused:
            self.transport.write(_LATE_REPLY)
        self._drop()

    def _drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()
