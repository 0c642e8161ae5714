"""Lists from a user's history, through links between items."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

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
_LINKS = ("links", "faded_links")
_LINKS_A_NEW_ITEM = 400
_MANY_EVENTS, _MOST_DENSE_ITEMS, _BLOCK = 10_000, 6000, 64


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
        # A saved model's links never change, so it may keep them as dense tables too.
        self.is_served = False
        self._dense: dict[str, list[Tensor]] = {}

    def scores(self, history: Events, count: int) -> np.ndarray:
        """[user, item], for histories whose users are numbered below `count`."""
        scores = np.tile(self.arrays["prior"], (count, 1))
        for name, inputs in self._inputs(history, count).items():
            if self.is_served and inputs.nnz > _MANY_EVENTS and self.items <= _MOST_DENSE_ITEMS:
                self._add_dense(torch.from_numpy(scores), inputs, name)
            else:
                scores += (inputs @ self.arrays[name]).toarray()
        return scores

    def _add_dense(self, scores: Tensor, inputs: sparse.csr_array, name: str) -> None:
        """In blocks of columns that stay in the processor's cache."""
        if name not in self._dense:
            table = torch.from_numpy(self.arrays[name].toarray()).float()
            self._dense[name] = [block.contiguous() for block in table.split(_BLOCK, dim=1)]
        items, starts, weights = map(torch.from_numpy, (inputs.indices, inputs.indptr[:-1], inputs.data))
        for part, block in zip(scores.split(_BLOCK, dim=1), self._dense[name], strict=True):
            part += embedding_bag(items, block, starts, mode="sum", per_sample_weights=weights)

    def item_space(self) -> sparse.csr_array:
        """Items are alike if they speak for each other, or if the same items speak for both."""
        parts = [links.unit_rows(self.arrays[name].T.tocsr()) for name in _LINKS if name in self.arrays]
        return links.as_space(links.blended(parts, [1.0] * len(parts)))

    def with_items(self, shares: sparse.csr_array) -> "HistoryLists":
        """Each new item gets the prior and the links of its lenders, by `shares` [new item, item]."""
        grown = HistoryLists(self.items + shares.shape[0], self.memory)
        prior = np.append(self.arrays["prior"], shares @ self.arrays["prior"]).astype(np.float32)
        grown.arrays = self.arrays | {"prior": prior}
        for name in (name for name in _LINKS if name in self.arrays):
            old = self.arrays[name]
            rows, columns = (links.largest(shares @ each, _LINKS_A_NEW_ITEM) for each in (old, old.T))
            grown.arrays[name] = sparse.block_array([[old, columns.T], [rows, None]], format="csr")
        return grown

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
