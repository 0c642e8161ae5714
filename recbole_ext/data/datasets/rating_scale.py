"""The range of the training ratings."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class RatingScale:
    lowest: float
    highest: float

    def clip(self, ratings: Tensor) -> Tensor:
        return ratings.clamp(self.lowest, self.highest)

    def to_unit(self, ratings: Tensor) -> Tensor:
        return (self.clip(ratings) - self.lowest) / (self.highest - self.lowest or 1.0)

    def from_unit(self, shares: Tensor) -> Tensor:
        return self.lowest + shares * (self.highest - self.lowest)
