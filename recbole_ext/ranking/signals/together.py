"""Links between the items that the same users picked."""

from dataclasses import replace
from functools import cache

from scipy import sparse
from torch import Tensor

from recbole_ext.ranking import links
from recbole_ext.ranking.blend import best_of, line_search
from recbole_ext.ranking.events import Events
from recbole_ext.ranking.goal import Goal
from recbole_ext.ranking.holdout import Holdout
from recbole_ext.ranking.signals.base import RATING_SLOPES, LinkSignal, recent


class Neighbours(LinkSignal):
    """Each item's links to the items with the most similar users."""

    name, first_share, turn = "neighbours", 1 / 4, 2

    @staticmethod
    def applies(goal: Goal) -> bool:
        return goal.links_by_users

    def fit(self, events: Events, holdout: Holdout | None = None) -> None:
        self.links = links.neighbour_links(recent(events).matrix(self.goal.shape))


class Ridge(Neighbours):
    """Predicts each item from the user's others, as in Steck's EASE. It also chooses how ratings count."""

    name, first_share, turn = "ridge", 1.0, 1
    strength = 300.0

    def fit(self, events: Events, holdout: Holdout | None = None) -> None:
        goal, events = self.goal, recent(events)
        interactions = events.matrix(goal.shape)
        covered = links.commonest(interactions.sum(axis=0))
        inputs, targets = interactions[:, covered], None
        square = links.gram(inputs, inputs)
        if not goal.is_wanted(events).all():
            targets = links.gram(inputs, goal.wanted_matrix(events)[:, covered])

        @cache
        def solve(l2: float) -> sparse.csr_array:
            weights = links.self_excluding_ridge(square, l2, targets)
            return links.strongest_of_dense(weights, covered, covered, goal.shape[1])

        def gains(l2: float, slope: float = RATING_SLOPES[0]) -> Tensor:
            assert holdout is not None
            weighing = replace(self.weighing, rating_slope=slope)
            return holdout.gains(lambda histories: links.product(weighing.rows(histories), solve(l2)))

        self.strength = goal.ridge_strength or self.strength
        if holdout and not goal.ridge_strength:
            self.strength = line_search(self.strength, 3, gains)
        if holdout and events.rating_z.any():
            first, *others = RATING_SLOPES
            self.weighing.rating_slope = best_of(first, others, lambda slope: gains(self.strength, slope))
        self.links = solve(self.strength)
