"""Ratings that are dot products, and lists in the order of ratings."""

from functools import cached_property
from typing import Any

import numpy as np

from recbole_ext.runtime.forms.base import Lists, Part, Ratings, Shared
from recbole_ext.runtime.forms.formulas import dots, of_fields
from recbole_ext.runtime.histories import History


class Products(Ratings):
    """rating = user . item"""

    reads_histories = False

    def known(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return dots(self.arrays["users"][users], self.arrays["items"][items])

    def of_all_items(self, users: np.ndarray) -> np.ndarray:
        return self.arrays["users"][users] @ self.arrays["items"].T


class Factors(Ratings):
    """rating = mean + deviation * (b_u + b_i + p_u . q_i). The tables have rows [bias, vector].

    A new history gives a new row by ridge regression, with the items' rows fixed.
    """

    def known(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.to_scale(rating_of(self.arrays["users"][users], self.arrays["items"][items]))

    def fresh(self, user: int, history: History, items: np.ndarray) -> np.ndarray:
        return self.to_scale(rating_of(self.solved(user, history), self.arrays["items"][items]))

    def of_all_items(self, users: np.ndarray) -> np.ndarray:
        return self.to_scale(self.with_all_items(self.arrays["users"][users]))

    def with_all_items(self, rows: np.ndarray) -> np.ndarray:
        """Standardised, as [row, item]."""
        ratings = rows[:, 1:] @ self._columns[1:]
        ratings += rows[:, :1]
        ratings += self._columns[0]
        return ratings

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.ascontiguousarray(self.arrays["items"].T)

    def to_scale(self, standardised: np.ndarray) -> np.ndarray:
        standardised *= self.facts["deviation"]
        standardised += self.facts["mean"]
        return standardised

    def targets(self, history: History) -> np.ndarray:
        ratings = np.ones(len(history.items), np.float32) if history.ratings is None else history.ratings
        return (ratings - self.facts["mean"]) / self.facts["deviation"]

    def solved(self, user: int, history: History) -> np.ndarray:
        """The row w that minimises  sum (y - x . w)^2 + sum weights * (w - means)^2."""
        features = self.arrays["items"][history.items].astype(float)
        targets = self.targets(history) - features[:, 0]
        features[:, 0] = self.facts["biases"]
        means, weights = self._prior(user, history.items)
        row = np.linalg.solve(features.T @ features + np.diag(weights), targets @ features + weights * means)
        row[0] *= self.facts["biases"]
        return row.astype(np.float32)

    def _prior(self, user: int, items: np.ndarray) -> tuple[np.ndarray | float, np.ndarray]:
        arrays, count, means = self.arrays, len(items), of_fields(self.arrays, user)
        if "implicit" in arrays:
            of_count = arrays["shared"] + arrays["slope"] * np.log1p(count)
            means = means + arrays["implicit"][items].sum(axis=0) / count**0.5 + of_count
        if "weights" not in arrays:
            return means, np.full(arrays["items"].shape[1], max(self.facts["weight_a_rating"] * count, 1.0))
        if "uncertainty" not in arrays:
            return means, arrays["weights"]
        return means, arrays["weights"] + arrays["uncertainty"][items].sum(axis=0)


class ByRating(Lists):
    """The relevance is the rating. It has the facts and the very arrays of the form that `ratings` names."""

    def __init__(self, facts: dict[str, Any], arrays: dict[str, Any], shared: Shared) -> None:
        super().__init__(facts, arrays, shared)
        self._ratings = Part(facts["ratings"], facts, arrays).opened(shared)
        self.reads_histories = self._ratings.reads_histories

    def known(self, users: np.ndarray, signals: np.ndarray | None = None) -> np.ndarray:
        return self._ratings.of_all_items(users)

    def fresh(self, user: int, history: History, signals: np.ndarray | None = None) -> np.ndarray:
        return self._ratings.fresh(user, history, np.arange(self.shared.item_count))[None]


def rating_of(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Standardised, for each pair of rows [bias, vector]."""
    return users[..., 0] + items[..., 0] + dots(users[..., 1:], items[..., 1:])
