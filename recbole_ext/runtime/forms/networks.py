"""The forms that run a network. The array `graph` has its bytes.

The array `users` has each user's number in the network's tables, which is 0 for one who was not trained.
"""

from functools import cached_property
from typing import Any

import numpy as np

from recbole_ext.runtime.forms.base import Form, Lists, Ratings
from recbole_ext.runtime.forms.graph import Graph
from recbole_ext.runtime.forms.picks import picks_in, stored_picks
from recbole_ext.runtime.forms.vectors import States
from recbole_ext.runtime.histories import History

_PAIRS_AT_ONCE = 4096


class _Network(Form):
    @cached_property
    def _graph(self) -> Graph:
        return Graph(self.arrays["graph"])

    def _after_events(self, user: int) -> int:
        """The user's number once there are new events. One who had none before is then someone new."""
        starts = self.shared.log.starts
        return self.arrays["users"][user] if starts[user + 1] > starts[user] else 0

    def _of_window(self, number: int, history: History) -> np.ndarray:
        """The graph reads the last `length` events. If it `is_padded`, it needs that many places."""
        facts = self.facts
        window = (history.by_time() if facts["is_by_time"] else history).take(slice(-facts["length"], None))
        count = len(window.items)
        inputs: dict[str, Any] = {"users": [number], "lengths": [max(count, 1)]}
        for name in ("items", "ratings", "times"):
            if (column := getattr(window, name)) is not None:
                inputs[name] = np.zeros((1, facts["length"] if facts["is_padded"] else count), column.dtype)
                inputs[name][0, :count] = column
        return self._graph(inputs)

    def _of_pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = np.empty(len(users), np.float32)
        for start in range(0, len(users), _PAIRS_AT_ONCE):
            some = slice(start, start + _PAIRS_AT_ONCE)
            scores[some] = self._graph({"users": users[some], "items": items[some]})
        return scores


class Encoder(_Network, States):
    """The graph turns a window of events into a state."""

    def fresh(self, user: int, history: History, signals: np.ndarray | None = None) -> np.ndarray:
        return self.scores(self._of_window(self._after_events(user), history))


class Sequential(_Network, Lists):
    """The graph turns a window of events into scores."""

    def known(self, users: np.ndarray, signals: np.ndarray | None = None) -> np.ndarray:
        numbers, log = self.arrays["users"], self.shared.log
        return np.concatenate([self._of_window(numbers[user], log.of(user)) for user in users])

    def fresh(self, user: int, history: History, signals: np.ndarray | None = None) -> np.ndarray:
        return self._of_window(self._after_events(user), history)


class AutoEncoder(_Network, Lists):
    """The graph turns the sets of users' items into scores."""

    def known(self, users: np.ndarray, signals: np.ndarray | None = None) -> np.ndarray:
        return self._scores(self.arrays["users"][users], stored_picks(self.shared, users))

    def fresh(self, user: int, history: History, signals: np.ndarray | None = None) -> np.ndarray:
        return self._scores([self._after_events(user)], picks_in(self.shared, history))

    def _scores(self, numbers: Any, picks: Any) -> np.ndarray:
        return self._graph({"users": numbers, "picks": picks.toarray() > 0}).reshape(picks.shape)


class ByUser(_Network, Lists):
    """The graph turns one user into scores."""

    reads_histories = False

    def known(self, users: np.ndarray, signals: np.ndarray | None = None) -> np.ndarray:
        return np.concatenate([self._graph({"users": [user]}) for user in users])


class Pairs(_Network, Lists):
    """The graph scores pairs of a user and an item."""

    reads_histories = False

    def known(self, users: np.ndarray, signals: np.ndarray | None = None) -> np.ndarray:
        items = np.arange(self.shared.item_count)
        return self._of_pairs(users.repeat(len(items)), np.tile(items, len(users))).reshape(-1, len(items))


class PairRatings(_Network, Ratings):
    """The graph is that of `Pairs`."""

    reads_histories = False

    def known(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._of_pairs(users, items)
