"""A fusion of two scores: a factorisation's, and that of a GRU over the history."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from recbole_ext.common.arrays import under
from recbole_ext.runtime.forms.base import Form, Lists, Ratings, Shared
from recbole_ext.runtime.forms.factors import Factors, rating_of
from recbole_ext.runtime.forms.formulas import dots, seconds_of, sigmoid
from recbole_ext.runtime.forms.fusion import Fusion
from recbole_ext.runtime.histories import History

# So many stay in a core's cache.
_SCORES_AT_ONCE = 2**15


class _Users(NamedTuple):
    """Their rows of the factorisation, the GRU's states, and what the fusion knows of their histories."""

    rows: np.ndarray
    states: np.ndarray
    contexts: np.ndarray


class _Branches(Form):
    def __init__(self, facts: dict[str, Any], arrays: dict[str, Any], shared: Shared) -> None:
        super().__init__(facts, arrays, shared)
        self._factors, self._fusion = Factors(facts, arrays, shared), Fusion(under("fusion.", arrays))

    def _stored(self, users: np.ndarray) -> _Users:
        return _Users(*(self.arrays[name][users] for name in ("users", "states", "contexts")))

    def _read(self, user: int, history: History) -> _Users:
        arrays, factors = self.arrays, self._factors
        row = factors.solved(user, history) if self.facts["has_ratings"] else arrays["users"][user]
        end = history.take(slice(-self.facts["misfit_events"], None))
        errors = rating_of(row, arrays["items"][end.items]) - factors.targets(end)
        misfit = (1 + errors @ errors) / (1 + len(errors))
        context = np.array([np.log1p(len(history.items)) - 4, 2 * np.log(misfit) + 1, 0], np.float32)
        return _Users(row[None], self._state(user, history)[None], context[None])

    def _state(self, user: int, history: History) -> np.ndarray:
        """A history that goes on from the stored one goes on from the stored state."""
        arrays, stored = self.arrays, self.shared.log.of(user)
        first = max(0, len(history.items) - (self.facts["longest"] or len(history.items)))
        state, start = np.zeros_like(arrays["states"][0]), history.take(slice(len(stored.items)))
        columns = (start.items, stored.items), (start.ratings, stored.ratings), (start.times, stored.times)
        if not first and len(stored.items) and all(np.array_equal(*pair) for pair in columns):  # type: ignore[arg-type]
            first, state = len(stored.items), arrays["states"][user]
        size, hidden, bias = len(state), arrays["gru.hidden"], arrays["gru.hidden_bias"]
        for given in self._inputs(history, first) @ arrays["gru.input"] + arrays["gru.input_bias"]:
            own = state @ hidden + bias
            gates = sigmoid(given[: 2 * size] + own[: 2 * size])
            new = np.tanh(given[2 * size :] + gates[:size] * own[2 * size :])
            state = new + gates[size:] * (state - new)
        return state

    def _inputs(self, history: History, first: int) -> np.ndarray:
        """tanh(e_i), or [tanh(e_i + U x), x] with the details x = [d, d q_i, b_i, gap] and d = r - b_i."""
        arrays, items = self.arrays, history.items[first:]
        if "details" not in arrays:
            return np.tanh(arrays["item_vectors"][items])
        seconds, rows = seconds_of(history, self.facts["tick"]), arrays["items"][items]
        gaps = np.log1p(np.diff(seconds, prepend=seconds[0])[first:].clip(min=0)) / 11
        departures = self._factors.targets(history)[first:, None] - rows[:, :1]
        details = np.column_stack([departures, departures * rows[:, 1:], rows[:, 0], gaps]).astype(np.float32)
        return np.hstack([np.tanh(arrays["item_vectors"][items] + details @ arrays["details"]), details])

    def _read_out(self, name: str, states: np.ndarray) -> np.ndarray:
        return states @ self.arrays[name] + self.arrays[f"{name}_bias"]


class FusedLists(_Branches, Lists):
    """A blend's `signals` take the place of the factorisation's scores."""

    def known(self, users: np.ndarray, signals: np.ndarray | None = None) -> np.ndarray:
        return self._scores(self._stored(users), signals)

    def fresh(self, user: int, history: History, signals: np.ndarray | None = None) -> np.ndarray:
        return self._scores(self._read(user, history), signals)

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.ascontiguousarray(self.arrays["item_vectors"].T)

    def _scores(self, users: _Users, signals: np.ndarray | None) -> np.ndarray:
        long_term = self._factors.with_all_items(users.rows) if signals is None else signals
        scores = self._read_out("query", users.states) @ self._columns
        step = max(1, _SCORES_AT_ONCE // self.shared.item_count)
        for some in (slice(at, at + step) for at in range(0, len(scores), step)):
            fused = self._fusion(long_term[some], scores[some], users.contexts[some, None])
            scores[some] = self._factors.to_scale(fused)
        return scores


class FusedRatings(_Branches, Ratings):
    """With a `taste`, the GRU gives a row [bias, vector]. Otherwise its next-item score stands in."""

    def known(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._rated(self._stored(users), items)

    def fresh(self, user: int, history: History, items: np.ndarray) -> np.ndarray:
        return self._rated(self._read(user, history), items)

    def _rated(self, users: _Users, items: np.ndarray) -> np.ndarray:
        rows = self.arrays["items"][items]
        if "taste" in self.arrays:
            short_term = rating_of(self._read_out("taste", users.states), rows)
        else:
            short_term = dots(self._read_out("query", users.states), self.arrays["item_vectors"][items])
        return self._factors.to_scale(self._fusion(rating_of(users.rows, rows), short_term, users.contexts))
