"""The signals that count events: everyone's, or the user's own."""

import numpy as np
from scipy import sparse

from recbole_ext.ranking.events import Events
from recbole_ext.ranking.goal import Goal
from recbole_ext.ranking.holdout import Holdout
from recbole_ext.ranking.signals.base import LinkSignal, PriorSignal, recent


class Popularity(PriorSignal):
    """How many users have picked the item."""

    name, first_share, turn = "popularity", 1 / 16, 0

    def fit(self, events: Events, holdout: Holdout | None = None) -> None:
        self.prior = self.goal.wanted_matrix(recent(events)).sum(axis=0)

    def at_least(self, weight: float) -> float:
        """A user with no history gets the popular items, and so does a tie."""
        return max(weight, 1e-3 / self.prior.max(initial=1))


class Repeats(LinkSignal):
    """The user's own items."""

    name, turn = "repeats", 6

    @staticmethod
    def applies(goal: Goal) -> bool:
        return goal.has_repeats and not goal.learns_at_cuts

    def fit(self, events: Events, holdout: Holdout | None = None) -> None:
        self.links = sparse.eye_array(self.goal.shape[1], dtype=np.float32, format="csr")


class FadedRepeats(Repeats):
    """The user's own latest items."""

    name, turn, is_faded = "faded repeats", 7, True

    @staticmethod
    def applies(goal: Goal) -> bool:
        return Repeats.applies(goal) and goal.fades
