"""The event store as the server uses it: when it fails, writes are refused and lists go on."""

import sqlite3
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from logging import getLogger
from threading import Lock

from recbole_ext.common.errors import DataError
from recbole_ext.runtime.rows import Row
from recbole_ext.runtime.server.replies import Refused
from recbole_ext.runtime.store import EventStore

_UNREAD = "The stored events cannot be read, so these lists do not know them."


class LiveEvents:
    def __init__(self, store: EventStore) -> None:
        # SQLite lets a second writer sleep and try again, which is slower than waiting for a lock.
        self.store, self._writing = store, Lock()

    def add(self, rows: Sequence[Row]) -> None:
        try:
            with self._writing:
                self.store.add(rows)
        except (OSError, DataError) as error:
            getLogger("uvicorn.error").error(error)
            if getattr(error.__context__, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise Refused(507, "The server's disk is full, so no event was stored.") from None
            raise Refused(503, "The server cannot write to its store, so no event was stored.") from None

    def of(self, user_ids: Iterable[str], updates: Collection[str]) -> dict[str, list[Row]]:
        try:
            return self.store.of(user_ids, updates)
        except (OSError, DataError, sqlite3.Error):
            getLogger().warning(_UNREAD)
            return {}

    def users(self, updates: Collection[str]) -> list[str]:
        try:
            return self.store.users(updates)
        except (OSError, DataError, sqlite3.Error):
            getLogger().warning(_UNREAD)
            return []

    def latest_seconds(self) -> float | None:
        with suppress(OSError, DataError, sqlite3.Error):
            return self.store.latest_seconds()
        return None
