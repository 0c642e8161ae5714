"""All signals' values for some histories."""

import numpy as np

from recbole_ext.common.arrays import Arrays
from recbole_ext.ranking.events import Histories
from recbole_ext.ranking.fading import Weighing
from recbole_ext.ranking.products import Multiplier
from recbole_ext.ranking.timed.own import own_signals

# An array goes by its kind, a colon and its signal's name.
LINKS, FADED_LINKS, ITEM, RECORD, WEIGHT = "links", "faded_links", "item", "record", "weight"
NEW_CONTENT = "content of a new item"
# A signal's weight has four parts: for everyone, by the history's length, for guests, and during a visit.
GATES = 4
_NO_WEIGHT = np.zeros(GATES, np.float32)


def named(arrays: Arrays, kind: str) -> Arrays:
    return {key.partition(":")[2]: arrays[key] for key in sorted(arrays) if key.startswith(f"{kind}:")}


class Signals:
    """The stored signals, ready for any histories."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays, self.weighing, self.of_items = arrays, Weighing.stored_in(arrays), named(arrays, ITEM)
        self.item_values = np.stack(list(self.of_items.values()))
        self.links = {
            name: (kind, Multiplier(matrix))
            for kind in (LINKS, FADED_LINKS)
            for name, matrix in named(arrays, kind).items()
        }


class Table:
    """A signal of links is asinh((the history) . links), so it is straight near 0 and a logarithm beyond."""

    def __init__(self, signals: Signals, histories: Histories) -> None:
        self._signals, self.of_items = signals, signals.of_items
        histories = histories._replace(events=histories.events.in_order())
        pairs, lengths = histories.pairs(), histories.lengths
        self.own = own_signals(histories, pairs, signals.arrays, self.of_items)
        self.names = [*self.of_items, *signals.links, *self.own.signals]
        self.inputs = {
            kind: signals.weighing.inputs(histories, pairs, kind == FADED_LINKS)
            for kind in (LINKS, FADED_LINKS)
        }
        # [signal of links, user, item], before asinh.
        self.products = np.zeros((len(signals.links), *histories.shape), np.float32)
        for product, (kind, multiplier) in zip(self.products, signals.links.values(), strict=True):
            multiplier.add_product(product, self.inputs[kind])
        by_length = (np.log1p(lengths) - 3) / 2 * (lengths > 0)
        # [user, gate]
        self.gates = np.array(
            [np.ones(len(lengths)), by_length, lengths == 0, self.own.presence], np.float32
        ).T

    def scores(self, weights: dict[str, np.ndarray]) -> np.ndarray:
        """[user, item]: the weighted sum of the signals that have weights."""
        own, shared, linked = self.own, len(self.of_items), len(self.products)
        factors = np.array([weights.get(name, _NO_WEIGHT) for name in self.names]) @ self.gates.T
        scores = factors[:shared].T @ self._signals.item_values
        scores += np.einsum("su,sui->ui", factors[shared : shared + linked], _asinh(self.products))
        if own.signals:
            parts = factors[shared + linked :, own.users] * list(own.signals.values())
            scores[own.users, own.items] += parts.sum(axis=0)
        return scores

    def at(self, items: np.ndarray, names: list[str]) -> np.ndarray:
        """[user, place in `items`, signal]. A signal that these histories lack is 0."""
        own, rows = self.own, np.arange(len(items))[:, None]
        parts = [self._signals.item_values.take(items, axis=1), np.arcsinh(self.products[:, rows, items])]
        if own.signals:
            pairs = np.full(self.products.shape[1:], -1, np.int32)
            pairs[own.users, own.items] = np.arange(len(own.users))
            of_pairs = np.zeros((len(own.signals), len(own.users) + 1), np.float32)
            of_pairs[:, :-1] = list(own.signals.values())
            parts.append(of_pairs[:, pairs[rows, items]])
        values = np.concatenate([*parts, np.zeros((1, *items.shape), np.float32)])
        places = {name: place for place, name in enumerate(self.names)}
        return values.transpose(1, 2, 0).take([places.get(name, -1) for name in names], axis=2)

    @property
    def of_users(self) -> np.ndarray:
        """[user, fact], for the trees."""
        return np.array(list(self.own.of_users.values()), np.float32).T


def _asinh(values: np.ndarray) -> np.ndarray:
    """Several times faster than NumPy's, and as exact as a sum of such terms can be."""
    found = values * values
    found += 1
    np.sqrt(found, out=found)
    found += np.abs(values)
    np.log(found, out=found)
    # NumPy's copysign takes one number at a time, so the sign's bit is set here.
    bits = found.view(np.uint32)
    bits |= values.view(np.uint32) & np.uint32(2**31)
    return found
