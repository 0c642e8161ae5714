"""The range of the training ratings."""

from dataclasses import dataclass

from torch import Tensor

# A prediction is its own probability down to this share of the mean label, and likewise towards 1.
_TAIL = 0.2


@dataclass(frozen=True)
class RatingScale:
    lowest: float
    highest: float
    # The mean training label, if the ratings are clicks.
    click_rate: float | None = None

    def clip(self, ratings: Tensor) -> Tensor:
        """A click is never certain, so its prediction only nears 0 and 1. That also keeps the order."""
        if self.click_rate is None:
            return ratings.clamp(self.lowest, self.highest)
        low, high = _TAIL * self.click_rate, _TAIL * (1 - self.click_rate)
        below, above = low**2 / (2 * low - ratings), 1 - high**2 / (2 * high - 1 + ratings)
        return below.where(ratings < low, above.where(ratings > 1 - high, ratings))

    def to_unit(self, ratings: Tensor) -> Tensor:
        return (self.clip(ratings) - self.lowest) / (self.highest - self.lowest or 1.0)

    def from_unit(self, shares: Tensor) -> Tensor:
        return self.lowest + shares * (self.highest - self.lowest)
