"""Scores that are dot products of stored vectors."""

from functools import cached_property

import numpy as np

from recbole_ext.runtime.forms.base import Lists


class States(Lists):
    """relevance = state . item. The array `states` has each known user's, so a list needs no network."""

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.ascontiguousarray(self.arrays["items"].T)

    def scores(self, states: np.ndarray) -> np.ndarray:
        return states.astype(np.float32, copy=False) @ self._columns

    def known(self, users: np.ndarray, signals: np.ndarray | None = None) -> np.ndarray:
        return self.scores(self.arrays["states"][users])
