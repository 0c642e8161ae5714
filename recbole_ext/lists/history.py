"""Lists from a user's history, through links between items."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import sparse
from torch import Tensor

from recbole_ext.lists import links
from recbole_ext.lists.events import Events
from recbole_ext.lists.solved import Solved

Shape = tuple[float, ...]


class Memory(Protocol):
    """How events fade, on a curve whose shape is a few numbers."""

    @property
    def first_shape(self) -> Shape: ...

    def retention(self, seconds: np.ndarray, later_events: np.ndarray, shape: Shape) -> np.ndarray:
        """How much is left of events after so much time, and so many further events."""

    def learn(self, gains: Callable[[Shape], Tensor]) -> Shape:
        """The shape with the largest `gains`."""


# A faded history reaches back this many events.
SPAN = 50


def weighed(
    history: Events, shape: tuple[int, int], liking_slope: float, fading: np.ndarray | float = 1.0
) -> sparse.csr_array:
    """Histories as rows of unit length, in which an event counts for more the better it was rated."""
    return links.unit_rows(history.matrix(shape, np.exp(liking_slope * history.liking.clip(-3, 3)) * fading))


def faded(history: Events, memory: Memory, shape: Shape) -> np.ndarray:
    """How much is left of each event at the end of its user's history."""
    later = history.later_events()
    seconds = history.seconds[np.arange(len(later)) + later] - history.seconds
    return memory.retention(seconds, later, shape) * (later < SPAN)


class HistoryLists(Solved):
    """relevance = prior + (the history) . links + (the faded history) . faded_links

    `fitting.py` solves the prior and the links.
    """

    def __init__(self, items: int, memory: Memory | None) -> None:
        super().__init__()
        self.items, self.memory = items, memory

    def scores(self, history: Events, count: int) -> np.ndarray:
        """[user, item], for histories whose users are numbered below `count`."""
        scores = np.tile(self.arrays["prior"], (count, 1))
        for name, inputs in self._inputs(history, count).items():
            scores += (inputs @ self.arrays[name]).toarray()
        return scores

    def reasons(self, history: Events, item: int) -> tuple[np.ndarray, np.ndarray]:
        """The items of one history, and how much each adds to the relevance of `item`."""
        past = np.unique(history.items)
        inputs = self._inputs(history, 1).items()
        return past, np.sum(
            [
                row[:, past].toarray()[0] * self.arrays[name][past][:, [item]].toarray()[:, 0]
                for name, row in inputs
            ],
            axis=0,
        )

    def _inputs(self, history: Events, count: int) -> dict[str, sparse.csr_array]:
        slope, inputs = float(self.arrays["liking_slope"][0]), {}
        if "links" in self.arrays:
            inputs["links"] = weighed(history, (count, self.items), slope)
        if self.memory and "faded_links" in self.arrays:
            fading = faded(history, self.memory, tuple(self.arrays["curve"].tolist()))
            inputs["faded_links"] = weighed(history, (count, self.items), slope, fading)
        return inputs
