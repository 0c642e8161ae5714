"""The events that a server was sent, in a SQLite file beside its model."""

import json
import sqlite3
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from recbole_ext.common.errors import DataError
from recbole_ext.runtime.rows import Row

FILE, FORMAT_VERSION = "events.sqlite3", 1
_SECONDS_FOR_A_LOCK = 30
# AUTOINCREMENT, because the number of a removed row must not be given again.
_TABLES = (
    "CREATE TABLE IF NOT EXISTS events (number INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, "
    "user_id TEXT NOT NULL, item_id TEXT NOT NULL, seconds REAL, rest TEXT NOT NULL)",
    "CREATE INDEX IF NOT EXISTS by_user ON events (user_id)",
    "CREATE INDEX IF NOT EXISTS by_event ON events (seconds, user_id, item_id)",
    "CREATE TABLE IF NOT EXISTS store (name TEXT NOT NULL)",
)
_INSERT = (
    "INSERT INTO events SELECT NULL, :at, :user, :item, :seconds, :rest WHERE NOT EXISTS "
    "(SELECT 1 FROM events WHERE seconds = :seconds AND user_id = :user AND item_id = :item AND rest = :rest)"
)


class Batch(NamedTuple):
    """Rows, and when each came. A model that has taken them lists `name` among its updates."""

    name: str
    rows: list[Row]
    arrivals: list[float]


class EventStore:
    """Any number of threads and processes may share the file. The first write makes it.

    A model's `updates` say which rows it has taken in, so each model reads only those that it lacks.
    """

    def __init__(self, folder: Path) -> None:
        self.path, self._own = folder / FILE, threading.local()

    def add(self, rows: Sequence[Row]) -> None:
        """All of them are on disk when it returns. After an OSError, none is.

        A row with a time is kept once, however often it is sent.
        """
        now = time.time()
        values = [
            {"at": now, "user": row.user_id, "item": row.item_id, "rest": json.dumps(row[2:], sort_keys=True)}
            | {"seconds": row.time * row.tick if row.is_timed else None}
            for row in rows
        ]
        with self._writing() as connection:
            connection.executemany(_INSERT, values)

    def of(self, user_ids: Iterable[str], updates: Collection[str]) -> dict[str, list[Row]]:
        """The rows of these users that a model with these `updates` lacks."""
        found: dict[str, list[Row]] = {}
        if (connection := self._reading()) is not None:
            query = "SELECT item_id, rest FROM events WHERE user_id = ? AND number > ? ORDER BY number"
            taken = self._taken_by(updates)
            for user in user_ids:
                if rows := connection.execute(query, (user, taken)).fetchall():
                    found[user] = [Row(user, item, *json.loads(rest)) for item, rest in rows]
        return found

    def lacked_by(self, updates: Collection[str]) -> Batch | None:
        if (connection := self._reading()) is None:
            return None
        query = "SELECT number, at, user_id, item_id, rest FROM events WHERE number > ? ORDER BY number"
        if not (found := connection.execute(query, (self._taken_by(updates),)).fetchall()):
            return None
        rows = [Row(user, item, *json.loads(rest)) for _, _, user, item, rest in found]
        return Batch(f"{self._own.prefix}{found[-1][0]}", rows, [each[1] for each in found])

    def users(self, updates: Collection[str]) -> list[str]:
        if (connection := self._reading()) is None:
            return []
        query = "SELECT user_id FROM events WHERE number > ? GROUP BY user_id ORDER BY min(number)"
        return [user for (user,) in connection.execute(query, (self._taken_by(updates),))]

    def latest_seconds(self) -> float | None:
        if (connection := self._reading()) is None:
            return None
        return connection.execute("SELECT max(seconds) FROM events").fetchone()[0]

    def erase(self, users: Collection[str], items: Collection[str]) -> int:
        """Remove their rows, also from the file's free pages and its log. Returns how many there were."""
        if self._reading() is None:
            return 0
        with self._writing() as connection:
            count = sum(
                connection.execute(
                    f"DELETE FROM events WHERE {column} IN (SELECT value FROM json_each(?))",
                    (json.dumps(list(ids)),),
                ).rowcount
                for column, ids in (("user_id", users), ("item_id", items))
            )
        with self._failing():
            connection.execute("VACUUM")
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise sqlite3.OperationalError("another program is reading it")
        return count

    def close(self) -> None:
        """This thread's connection."""
        if connection := vars(self._own).pop("connection", None):
            connection.close()
        vars(self._own).clear()

    def _taken_by(self, updates: Collection[str]) -> int:
        own = self._own
        if getattr(own, "updates", None) is not updates:
            numbers = (int(name.removeprefix(own.prefix)) for name in updates if name.startswith(own.prefix))
            own.updates, own.taken = updates, max(numbers, default=0)
        return own.taken

    def _connection(self) -> sqlite3.Connection:
        """A folder that was swapped by hand has another file or none. No row may go to the old one."""
        own, identity = self._own, self._identity()
        if getattr(own, "identity", 0) != identity:
            self.close()
            own.connection = sqlite3.connect(self.path, _SECONDS_FOR_A_LOCK, isolation_level=None)
            own.connection.execute("PRAGMA synchronous = FULL")
            own.identity = self._identity()
        return own.connection

    def _identity(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except FileNotFoundError:
            return None

    def _reading(self) -> sqlite3.Connection | None:
        if self._identity() is None:
            return None
        with self._failing():
            connection = self._connection()
            if not hasattr(self._own, "prefix"):
                if not (version := connection.execute("PRAGMA user_version").fetchone()[0]):
                    return None
                if version > FORMAT_VERSION:
                    raise DataError(f"{self.path} is from a newer recbole-ext. Upgrade to open it.")
                self._own.prefix = f"live:{connection.execute('SELECT name FROM store').fetchone()[0]}:"
        return connection

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._failing():
            is_new, connection = self._reading() is None, self._connection()
            if is_new:
                connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("BEGIN IMMEDIATE")
            try:
                if is_new and not connection.execute("PRAGMA user_version").fetchone()[0]:
                    for statement in _TABLES:
                        connection.execute(statement)
                    connection.execute("INSERT INTO store VALUES (?)", (uuid4().hex[:16],))
                    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                yield connection
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise OSError(
                f"Cannot use {self.path} ({error}). Check that its disk has room, and can be written to."
            ) from None
