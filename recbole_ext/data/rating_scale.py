"""The range of the training ratings."""

from dataclasses import dataclass
from typing import Any, TypeVar

# A tensor or a NumPy array.
Values = TypeVar("Values", bound=Any)
# A prediction is its own probability down to this share of the mean label, and likewise towards 1.
_TAIL = 0.2


@dataclass(frozen=True)
class RatingScale:
    lowest: float
    highest: float
    # The mean training label, if the ratings are clicks.
    click_rate: float | None = None

    def clip(self, ratings: Values) -> Values:
        """A click is never certain, so its prediction only nears 0 and 1. That also keeps the order."""
        if self.click_rate is None:
            return ratings.clip(self.lowest, self.highest)
        low, high = _TAIL * self.click_rate, _TAIL * (1 - self.click_rate)
        below = low**2 / (2 * low - ratings.clip(max=low))
        above = 1 - high**2 / (2 * high - 1 + ratings.clip(min=1 - high))
        is_below, is_above = ratings < low, ratings > 1 - high
        return is_below * below + is_above * above + ~(is_below | is_above) * ratings.clip(0, 1)

    def to_unit(self, ratings: Values) -> Values:
        return (self.clip(ratings) - self.lowest) / (self.highest - self.lowest or 1.0)

    def from_unit(self, shares: Values) -> Values:
        return self.lowest + shares * (self.highest - self.lowest)
