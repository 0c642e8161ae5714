"""How much an event of a history counts, by its rating, its kind and its age."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from recbole_ext.ranking.events import Events, Histories, Pairs
from recbole_ext.ranking.products import Rows

# A faded history reaches back this many events.
SPAN = 50


class Halving(NamedTuple):
    """An event's weight halves with every so many later events."""

    half_life: float = 3.0

    def retention(self, seconds: np.ndarray, later_events: np.ndarray) -> np.ndarray:
        return 0.5 ** (later_events / self.half_life)


class Forgetting(NamedTuple):
    """Ebbinghaus's curve to a power: (k / (log10(t)^c + k))^power, where t is 1 plus the age in minutes.

    Each later event adds some `minutes` to the age, so order counts even among events of one time.
    """

    c: float = 1.25
    power: float = 3.0
    minutes: float = 0.3
    k: float = 1.84

    def retention(self, seconds: np.ndarray, later_events: np.ndarray) -> np.ndarray:
        age = np.abs(seconds / 60 + self.minutes * later_events)
        return (self.k / (np.log10(1 + age) ** self.c + self.k)) ** self.power


Curve = Halving | Forgetting


def curve_of(numbers: Sequence[float]) -> Curve:
    return Halving(*numbers) if len(numbers) <= 1 else Forgetting(*numbers)


@dataclass
class Weighing:
    """An event counts its strength times exp(rating_slope * rating_z), and if faded times the curve."""

    rating_slope: float
    curve: Curve
    kind_weights: np.ndarray | None = None
    # If so, the events of one basket are equally old.
    by_baskets: bool = False

    @classmethod
    def stored_in(cls, arrays: Mapping[str, Any]) -> "Weighing":
        slope, curve = float(arrays["rating_slope"][0]), curve_of(arrays["curve"].tolist())
        return cls(slope, curve, arrays.get("kind_weights"), "by_baskets" in arrays)

    def as_arrays(self) -> dict[str, np.ndarray]:
        own: dict[str, Any] = {"rating_slope": [self.rating_slope], "curve": self.curve}
        own |= {"kind_weights": self.kind_weights, "by_baskets": [1] if self.by_baskets else None}
        return {name: np.array(values, float) for name, values in own.items() if values is not None}

    def counted(self, events: Events) -> Events:
        """The events that speak for their items."""
        return events.take(events.strengths(self.kind_weights) > 0)

    def pairs(self, events: Events, shape: tuple[int, int]) -> sparse.csr_array:
        """Users by items, from 0 to 1. A pair that has an event of the strongest kind has 1."""
        events = self.counted(events)
        if self.kind_weights is None or events.kinds is None:
            return events.matrix(shape)
        matrix = events.matrix(shape, self.kind_weights[events.kinds] / self.kind_weights[1:].max())
        matrix.data.clip(max=1, out=matrix.data)
        return matrix

    def rows(self, histories: Histories, is_faded: bool = False) -> sparse.csr_array:
        return self.inputs(histories, histories.pairs(), is_faded).matrix()

    def inputs(self, histories: Histories, pairs: Pairs, is_faded: bool) -> Rows:
        """The histories as rows of unit length."""
        events = histories.events
        weights = np.exp(
            self.rating_slope * np.minimum(np.maximum(events.rating_z, -3), 3)
        ) * events.strengths(self.kind_weights)
        if is_faded:
            seconds = events.seconds[events.latest()] - events.seconds
            later = events.later_events(self.by_baskets)
            weights = weights * self.curve.retention(seconds, later) * (later < SPAN)
        weights = pairs.total(weights)
        (kept,) = weights.nonzero()
        users, weights = pairs.users[kept], weights[kept]
        lengths = np.maximum(np.sqrt(np.bincount(users, weights * weights)), 1e-20)
        return Rows(users, pairs.items[kept], (weights / lengths[users]).astype(np.float32), histories.shape)
