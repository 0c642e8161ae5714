"""From a request's body to its reply."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_json

from recbole_ext.runtime.engine import Engine
from recbole_ext.runtime.server import answers, bodies, limits, metrics, openapi
from recbole_ext.runtime.server.current import CurrentModel
from recbole_ext.runtime.server.lanes import Lanes
from recbole_ext.runtime.server.parsing import parse
from recbole_ext.runtime.server.replies import Reply
from recbole_ext.runtime.server.served import NotQuick, Served

Plan = Callable[[Any, Engine], answers.Job]
_POSTED: dict[str, tuple[type[BaseModel], Plan]] = {
    "/recommend": (bodies.Recommend, answers.recommend),
    "/similar": (bodies.Similar, answers.similar),
    "/predict": (bodies.Predict, answers.predict),
    "/events": (bodies.Events, answers.events),
}
METHODS = dict.fromkeys(_POSTED, "POST") | dict.fromkeys(
    ("/health", "/metrics", "/docs", "/openapi.json"), "GET"
)


class Request(NamedTuple):
    path: str
    content: bytes
    content_type: str
    is_abandoned: Callable[[], Awaitable[bool]]


class Routes:
    def __init__(
        self, current: CurrentModel, counts: metrics.Metrics, has_token: bool, is_logged: bool
    ) -> None:
        self._current, self._counts, self._has_token, self._is_logged = current, counts, has_token, is_logged
        # A write waits for the disk and for other workers, so it must hold no thread that reads.
        self._reading, self._writing = Lanes(), Lanes()

    async def answer(self, request: Request) -> Reply:
        if request.path in _POSTED:
            return await self._posted(request)
        if request.path == "/health":
            return Reply(self._health().model_dump_json().encode())
        if request.path == "/docs":
            # In a frame, another site could make the user click on it.
            return Reply(openapi.PAGE, 200, b"text/html; charset=utf-8", ((b"x-frame-options", b"DENY"),))
        work = self._metrics if request.path == "/metrics" else self._openapi
        return await self._reading.of(0).run(work, request.is_abandoned)

    async def _posted(self, request: Request) -> Reply:
        (kind, plan), current = _POSTED[request.path], self._current
        lanes = self._writing if kind is bodies.Events else self._reading

        def read() -> answers.Job:
            return plan(parse(request.content, request.content_type, kind), current.served.engine)

        def work() -> Reply:
            served = current.served
            return self._done(job, served, served.engine)

        # To read a large body in the event loop would hold up every connection.
        size = len(request.content) / limits.SMALL_BYTES
        job = read() if size <= 1 else await lanes.of(size).run(read, request.is_abandoned)
        if job.is_quick and len(request.content) <= limits.QUICK_BYTES and (reply := self._at_once(job)):
            return reply
        return await lanes.of(max(size, job.size)).run(work, request.is_abandoned)

    def _at_once(self, job: answers.Job) -> Reply | None:
        """In the event loop, since the way to a thread and back would take about as long as the list."""
        served = self._current.served
        with suppress(NotQuick):
            return self._done(job, served, served.quick) if served.quick else None
        return None

    def _done(self, job: answers.Job, served: Served, engine: Engine) -> Reply:
        body, answer = job.reply(engine, served.events)
        if answer.fallbacks:
            self._counts.fallbacks.inc(answer.fallbacks)
        if answer.stored:
            self._counts.events.inc(answer.stored)
        logged = to_json(answer.logged())[1:-1] if self._is_logged else b""
        return Reply(body, version=served.version, logged=logged and b"," + logged)

    def _health(self) -> bodies.Health:
        served, failure = self._current.served, self._current.failure
        return bodies.Health(
            status="ok",
            model=served.description,
            label=served.label,
            version=served.version,
            loaded_at=served.loaded_at,
            latest_event=served.latest_event(),
            reload_failed=failure is not None,
            reload_error=failure,
        )

    def _metrics(self) -> Reply:
        served = self._current.served
        return Reply(self._counts.text(served.label, served.version), content_type=metrics.CONTENT_TYPE)

    def _openapi(self) -> Reply:
        posted = {path: (kind, plan.__doc__) for path, (kind, plan) in _POSTED.items()}
        return Reply(to_json(openapi.document(posted, self._has_token)))
