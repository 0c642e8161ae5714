"""The events that a model lacks, and that its lists must know all the same."""

from collections.abc import Collection, Iterable, Sequence
from typing import Protocol

from recbole_ext.runtime.rows import Row


class LaterRows(Protocol):
    """An `EventStore` is one. `updates` are those that the model has."""

    def of(self, user_ids: Iterable[str], updates: Collection[str]) -> dict[str, list[Row]]: ...

    def users(self, updates: Collection[str]) -> list[str]: ...


class HeldRows:
    """Those that it lacked at one moment."""

    def __init__(self, rows: Sequence[Row] = ()) -> None:
        self._by_user: dict[str, list[Row]] = {}
        for row in rows:
            self._by_user.setdefault(row.user_id, []).append(row)

    def of(self, user_ids: Iterable[str], updates: Collection[str]) -> dict[str, list[Row]]:
        held = self._by_user
        return {user: held[user] for user in user_ids if user in held} if held else {}

    def users(self, updates: Collection[str]) -> list[str]:
        return list(self._by_user)
