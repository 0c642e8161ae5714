"""A model that is ready for requests."""

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from recbole_ext.common.errors import RecboleExtError
from recbole_ext.runtime.engine import Engine
from recbole_ext.runtime.live import LaterRows
from recbole_ext.runtime.rows import Row
from recbole_ext.runtime.server import limits
from recbole_ext.runtime.server.live_events import LiveEvents
from recbole_ext.runtime.server.request_warnings import collected_warnings
from recbole_ext.runtime.tables import records


class NotQuick(Exception):
    """The list needs more work than the event loop may do."""


class _FewRows(NamedTuple):
    later: LaterRows
    most: int

    def of(self, user_ids: Iterable[str], updates: Collection[str]) -> dict[str, list[Row]]:
        found = self.later.of(user_ids, updates)
        if found and sum(map(len, found.values())) > self.most:
            raise NotQuick
        return found

    def users(self, updates: Collection[str]) -> list[str]:
        raise NotQuick


class Served:
    """`quick` is there once the model is warm, if its lists are quick. It may raise `NotQuick`."""

    def __init__(self, engine: Engine, events: LiveEvents) -> None:
        self._stored, self.events, data = engine, events, engine.data
        self._user = data.users.raw[data.users.present[:1]].tolist()
        # A model that cannot give a list is not taken up.
        engine.recommend(self._user)
        self.engine, self.description = engine.with_later(events), engine.description
        self.label, self.version = data.traits.label, data.version
        self.loaded_at = datetime.now(UTC).isoformat(timespec="milliseconds")
        self.quick: Engine | None = None

    def warm(self) -> None:
        """Builds what is built on first use, so that no request waits for it."""
        compiled, data = self._stored.compiled, self._stored.data
        item = data.items.raw[data.catalogue][:1].tolist()
        with collected_warnings():
            # An unknown number is looked up in tables of its own.
            self._is_quick(users=-1, exclude=-1, unknown="popular")
            is_quick, takes_rows = self._is_quick(users=self._user), False
            # A compiled model that reads no histories might import PyTorch for one.
            if item and (compiled is None or compiled.reads_histories):
                event = {"item_id": item[0]}
                if data.traits.needs_ratings and data.log.events.ratings is not None:
                    event["rating"] = float(data.log.events.ratings[0])
                takes_rows = self._is_quick(users=self._user, recent=records([event], "recent"))
            if compiled and is_quick:
                rows = _FewRows(self.events, limits.QUICK_ROWS if takes_rows else 0)
                self.quick = self._stored.with_later(rows)
            with suppress(RecboleExtError):
                self.engine.similar_items(item)

    def _is_quick(self, **request: Any) -> bool:
        """By the second answer, since the first builds tables."""
        try:
            self._stored.recommend(**request)
            start = time.thread_time()
            self._stored.recommend(**request)
        except RecboleExtError:
            return False
        return time.thread_time() - start <= limits.QUICK_SECONDS

    def latest_event(self) -> str | None:
        """None if the model's times are no dates."""
        if (own := self.engine.latest_event) is None:
            return None
        latest = max(own, self.events.latest_seconds() or own)
        return datetime.fromtimestamp(latest, UTC).isoformat(timespec="seconds")
