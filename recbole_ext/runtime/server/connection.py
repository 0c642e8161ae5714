"""A connection that waits for its client only so long. Uvicorn's own waits for ever."""

import asyncio
import json
from typing import Literal

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from recbole_ext.runtime.server import limits

_LATE = json.dumps({"detail": f"The request did not arrive whole in {limits.SECONDS_TO_SEND} seconds."})
_LATE_REPLY = (
    "HTTP/1.1 408 Request Timeout\r\ncontent-type: application/json\r\nconnection: close\r\n"
    f"content-length: {len(_LATE)}\r\n\r\n{_LATE}"
).encode()


class Connection(H11Protocol):
    # What the client has to do. It is None while the server works.
    _awaited: Literal["start", "send", "read"] | None = None
    _timer: asyncio.TimerHandle | None = None
    _since = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()
        if len(self.connections) > limits.MOST_CONNECTIONS:
            # Turning the newcomer away would let idle connections lock everybody out.
            waited_for = (each for each in self.connections if isinstance(each, Connection) and each._awaited)
            min(waited_for, key=lambda each: (each._awaited == "read", each._since))._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._timer:
            self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._watch(is_sending=True)

    def on_response_complete(self) -> None:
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
        elif self.cycle and not self.cycle.more_body and not self.cycle.response_complete:
            self._awaited = None
        else:
            self._awaited = "send" if is_sending or before == "send" else "start"
        if self._timer and (self._awaited != before or before is None):
            self._timer.cancel()
        if self._awaited and self._awaited != before:
            seconds = limits.SECONDS_TO_READ if self._awaited == "read" else limits.SECONDS_TO_SEND
            self._since, self._timer = self.loop.time(), self.loop.call_later(seconds, self._time_out)

    def _time_out(self) -> None:
        if self._awaited == "send" and self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            self.transport.write(_LATE_REPLY)
        self._drop()

    def _drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()
