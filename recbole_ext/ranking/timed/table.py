"""All signals' values for some histories."""

from functools import cached_property

import numpy as np
from scipy import sparse

from recbole_ext.common.arrays import Arrays
from recbole_ext.ranking.events import Histories
from recbole_ext.ranking.fading import Weighing
from recbole_ext.ranking.timed.own import own_signals

# An array goes by its kind, a colon and its signal's name.
LINKS, FADED_LINKS, ITEM, RECORD, WEIGHT = "links", "faded_links", "item", "record", "weight"
NEW_CONTENT = "content of a new item"
# A signal's weight has four parts: for everyone, by the history's length, for guests, and during a visit.
GATES = 4
_DENSE_FROM = 20_000


def named(arrays: Arrays, kind: str) -> Arrays:
    return {key.partition(":")[2]: arrays[key] for key in sorted(arrays) if key.startswith(f"{kind}:")}


class Table:
    """A signal of links is asinh((the history) . links), so it is straight near 0 and a logarithm beyond."""

    def __init__(self, arrays: Arrays, histories: Histories) -> None:
        self._arrays, self.histories = arrays, histories._replace(events=histories.events.in_order())
        self.of_items = named(arrays, ITEM)
        self.own = own_signals(self.histories, arrays, self.of_items)

    @cached_property
    def inputs(self) -> dict[str, sparse.csr_array]:
        weighing = Weighing.stored_in(self._arrays)
        return {kind: weighing.rows(self.histories, kind == FADED_LINKS) for kind in (LINKS, FADED_LINKS)}

    @cached_property
    def of_links(self) -> dict[str, np.ndarray]:
        return {
            name: np.arcsinh(_product(rows, matrix))
            for kind, rows in self.inputs.items()
            for name, matrix in named(self._arrays, kind).items()
        }

    @property
    def names(self) -> list[str]:
        return [*self.of_items, *self.of_links, *self.own.signals]

    @cached_property
    def gates(self) -> np.ndarray:
        """[user, gate]"""
        lengths = self.histories.lengths
        by_length = (np.log1p(lengths) - 3) / 2 * (lengths > 0)
        return np.column_stack([np.ones(len(lengths)), by_length, lengths == 0, self.own.presence]).astype(
            np.float32
        )

    def scores(self, weights: dict[str, np.ndarray]) -> np.ndarray:
        """[user, item]: the weighted sum of the signals that have weights."""
        own, of_users = self.own, {name: self.gates @ each for name, each in weights.items()}
        shared = [name for name in self.of_items if name in weights]
        scores = np.column_stack([of_users[name] for name in shared]) @ [
            self.of_items[name] for name in shared
        ]
        for name in (name for name in self.of_links if name in weights):
            scores += of_users[name][:, None] * self.of_links[name]
        for name in (name for name in own.signals if name in weights):
            scores[own.users, own.items] += of_users[name][own.users] * own.signals[name]
        return scores

    def at(self, items: np.ndarray, names: list[str]) -> np.ndarray:
        """[user, place in `items`, signal]. A signal that these histories lack is 0."""
        own, rows = self.own, np.arange(len(items))[:, None]
        pairs = np.full(self.histories.shape, -1, np.int32)
        pairs[own.users, own.items] = np.arange(len(own.users))
        pairs, values = pairs[rows, items], np.zeros((*items.shape, len(names)), np.float32)
        for place, name in enumerate(names):
            if name in self.of_items:
                values[..., place] = self.of_items[name][items]
            elif name in self.of_links:
                values[..., place] = self.of_links[name][rows, items]
            elif name in own.signals:
                values[..., place] = np.append(own.signals[name], 0)[pairs]
        return values

    @property
    def of_users(self) -> np.ndarray:
        """[user, fact], for the trees."""
        return np.column_stack(list(self.own.of_users.values())).astype(np.float32)


def _product(rows: sparse.csr_array, links: sparse.csr_array) -> np.ndarray:
    """A dense table pays only for many events."""
    is_dense = rows.nnz > _DENSE_FROM and links.nnz * 12 > links.shape[0] ** 2
    return rows @ links.toarray() if is_dense else (rows @ links).toarray()
