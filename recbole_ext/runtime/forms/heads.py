"""A user's state as a weighted sum of the vectors of what they picked."""

import numpy as np

from recbole_ext.common.amounts import damped
from recbole_ext.runtime.forms.formulas import damped_softmax, of_fields, retention, seconds_of
from recbole_ext.runtime.forms.vectors import States
from recbole_ext.runtime.histories import History


class Sums(States):
    """An item's row is [c_i, v_i], and a state is [1, h_u]. Each equal part of h_u has its own weights."""

    def fresh(self, user: int, history: History, signals: np.ndarray | None = None) -> np.ndarray:
        return self.scores(self.state(user, history)[None])

    def state(self, user: int, history: History) -> np.ndarray:
        arrays, longest = self.arrays, self.facts["longest"]
        history = history.by_time().take(slice(-longest if longest else 0, None))
        vectors = arrays["items"][history.items, 1:]
        logits = self.logits(history, vectors) + np.log(np.maximum(self._strengths(history), 1e-20))[:, None]
        weights = (arrays["gain"] * damped_softmax(logits, arrays["damping"])).astype(np.float32)
        parts = np.array_split(vectors, weights.shape[1], axis=1)
        state = np.concatenate([[1], *(own @ part for own, part in zip(weights.T, parts, strict=True))])
        state[1:] += of_fields(arrays, user)
        return state

    def logits(self, history: History, vectors: np.ndarray) -> np.ndarray:
        """[event, part]"""
        return np.zeros((len(vectors), 1))

    def _strengths(self, history: History) -> np.ndarray:
        strengths = np.ones(len(history.items)) if history.amounts is None else damped(history.amounts)
        if history.kinds is None or "kind_weights" not in self.arrays:
            return strengths
        return strengths * self.arrays["kind_weights"][history.kinds.astype(np.intp)]


class AttendedSums(Sums):
    """An event's weight depends on its rating, and may depend on its vector and on its age."""

    def logits(self, history: History, vectors: np.ndarray) -> np.ndarray:
        arrays, facts, count = self.arrays, self.facts, len(vectors)
        mean, deviation = facts["rating_scale"]
        rating_z = np.zeros(count) if history.ratings is None else (history.ratings - mean) / deviation
        logits = np.where(np.isnan(rating_z), 0, rating_z).clip(-3, 3)[:, None] * arrays["by_rating"]
        if facts["attends"]:
            of_owner = vectors.sum(axis=0) / count @ arrays["owner_half"] + arrays["owner_bias"]
            logits = logits + np.maximum(vectors @ arrays["neighbour_half"] + of_owner, 0) @ arrays["w2"]
        if facts["fades"]:
            seconds = seconds_of(history, facts["tick"])
            logits += np.log(retention(seconds[-1] - seconds, *facts["curve"]))[:, None] * arrays["by_time"]
            logits -= np.log(np.arange(count, 0, -1))[:, None] * arrays["by_order"] / 2
        return logits
