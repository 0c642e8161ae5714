"""RecBole's models that are saved as item weights or embeddings. Their tables are the model's own."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from recbole_ext.runtime.forms.base import Lists, Shared
from recbole_ext.runtime.forms.picks import picks_in, stored_picks
from recbole_ext.runtime.forms.vectors import States
from recbole_ext.runtime.histories import History


def linked_scores(picks: sparse.csr_array, links: np.ndarray | sparse.csr_array) -> np.ndarray:
    scores = picks @ links
    return scores.toarray() if sparse.issparse(scores) else scores


def history_features(picks: sparse.csr_array, items: np.ndarray) -> np.ndarray:
    """The mean and the scaled sum of the picked items' vectors, and a constant."""
    picks = picks.sign()
    counts, sums = picks.sum(axis=1).clip(min=1)[:, None], picks @ items
    return np.hstack([sums / counts, sums / counts**0.5, np.ones_like(counts)])


def estimated_vectors(picks: sparse.csr_array, weights: Mapping[str, np.ndarray]) -> np.ndarray:
    """The users' vectors that a ridge regression expects of these histories."""
    return (history_features(picks, weights["items"]) @ weights["regression"]).astype(np.float32)


class Links(Lists):
    """relevance = (the history's counts) . links"""

    @cached_property
    def _links(self) -> np.ndarray | sparse.csr_array:
        weights = self.shared.weights
        if "links" in weights:
            return weights["links"]
        parts = tuple(weights[f"links/{part}"] for part in ("data", "indices", "indptr"))
        return sparse.csr_array(parts, tuple(weights["links/shape"]))

    def known(self, users: np.ndarray, signals: np.ndarray | None = None) -> np.ndarray:
        return linked_scores(stored_picks(self.shared, users), self._links)

    def fresh(self, user: int, history: History, signals: np.ndarray | None = None) -> np.ndarray:
        return linked_scores(picks_in(self.shared, history), self._links)


class Vectors(States):
    """A user's vector moves by as much as its estimate does. One who `is_untrained` has the estimate."""

    def __init__(self, facts: dict[str, Any], arrays: dict[str, Any], shared: Shared) -> None:
        super().__init__(facts, arrays | {"items": shared.weights["items"]}, shared)

    def known(self, users: np.ndarray, signals: np.ndarray | None = None) -> np.ndarray:
        vectors, is_untrained = self.shared.weights["users"][users], self.arrays["is_untrained"][users]
        if is_untrained.any():
            vectors[is_untrained] = self._stored_estimates(users[is_untrained])
        return self.scores(vectors)

    def fresh(self, user: int, history: History, signals: np.ndarray | None = None) -> np.ndarray:
        weights = self.shared.weights
        vector = estimated_vectors(picks_in(self.shared, history), weights)
        if user and not self.arrays["is_untrained"][user]:
            vector = weights["users"][user] + (vector - self._stored_estimates(np.array([user])))
        return self.scores(vector)

    def _stored_estimates(self, users: np.ndarray) -> np.ndarray:
        return estimated_vectors(stored_picks(self.shared, users), self.shared.weights)
