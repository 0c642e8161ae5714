"""Ebbinghaus's forgetting curve."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from recbole_ext.lists.blend import walk
from recbole_ext.lists.history import Shape


def retention(seconds: torch.Tensor, k: float, c: float) -> torch.Tensor:
    """f(t) = k / (log10(t)^c + k), where t = 1 + |seconds| / 60 is in minutes."""
    return k / (torch.log10(1 + seconds.abs() / 60) ** c + k)


@dataclass(frozen=True)
class ForgettingCurve:
    """An event weighs f(t)^power in a list, and each later event ages it by some minutes too.

    So the order of events counts even where they have one time. A shape is (c, power, minutes).
    """

    k: float
    c: float

    @property
    def first_shape(self) -> Shape:
        return self.c, 3.0, 0.3

    def retention(self, seconds: np.ndarray, later_events: np.ndarray, shape: Shape) -> np.ndarray:
        c, power, minutes = shape
        return retention(torch.from_numpy(seconds + 60 * minutes * later_events), self.k, c).numpy() ** power

    def learn(self, gains: Callable[[Shape], torch.Tensor]) -> Shape:
        c, power, minutes = self.first_shape
        gains = cache(gains)
        power = walk(power, 1.5, lambda value: gains((c, value, minutes)))
        minutes = walk(minutes, 4, lambda value: gains((c, power, value)))
        return walk(c, 1.4, lambda value: gains((value, power, minutes)), 2), power, minutes
