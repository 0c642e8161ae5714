"""Links between items from their words or labels alone. They reach items that nobody has picked yet."""

from functools import cache, lru_cache, partial

import numpy as np
import torch
from scipy import sparse

from recbole_ext.common.arrays import Arrays
from recbole_ext.ranking import linking, links
from recbole_ext.ranking.blend import line_search
from recbole_ext.ranking.events import Events, Histories
from recbole_ext.ranking.fading import Halving, Weighing
from recbole_ext.ranking.features import nearest
from recbole_ext.ranking.goal import Goal
from recbole_ext.ranking.holdout import Holdout, Score, some_users
from recbole_ext.ranking.signals.base import LinkSignal, Signal

# Larger catalogues get no ridge.
_MOST_REGRESSED = 20_000


class Content(LinkSignal):
    """What an item's features say for it, as if it had no events: its links, and how popular it would be.

    Each item is left out in turn, so all training events can judge the settings, and one fit is enough.
    """

    name, turn = "content", 3
    # These put its scores on the scale of the blend's.
    _offset, _factor = 0.0, 1.0

    @staticmethod
    def applies(goal: Goal) -> bool:
        return goal.has_features and not goal.learns_at_cuts

    def __init__(self, goal: Goal, weighing: Weighing) -> None:
        super().__init__(goal, weighing)
        features, events = goal.features, goal.events
        assert features is not None
        is_known = goal.is_known & (np.diff(features.indptr) > 0)
        users = some_users(events, goal)
        histories = Histories(events.of_users(users), users, goal.shape[1])
        holdout = Holdout(histories, goal.wanted_matrix(events)[users], is_known)

        def score(found: sparse.csr_array, some: Histories) -> np.ndarray:
            return links.product(Weighing(0, Halving()).rows(some), found)

        # A sample, and not the commonest items, or the ridge would not see what makes an item rare.
        fitted = np.sort(goal.random.permutation(np.flatnonzero(is_known))[: linking.MOST_IN_A_RIDGE])
        ridge = KernelRidge(features, fitted)
        counts = np.bincount(events.items[goal.is_wanted(events)], minlength=goal.shape[1])
        popularity = np.sqrt(counts[fitted]).astype(np.float32)
        prior = min(
            (ridge.predict(l2, popularity) for l2 in (0.25, 1.0, 4.0, 16.0)),
            key=lambda predicted: np.square(predicted[fitted] - popularity).sum(),
        ).astype(np.float32)
        tried = [nearest(features, features)]
        if goal.shape[1] <= _MOST_REGRESSED:
            solve = cache(ridge.links)
            tried.append(solve(line_search(2.0, 3, lambda l2: holdout.gains(partial(score, solve(l2))), 2)))
        parts: list[Score] = [
            lambda some: np.tile(prior, (len(some.users), 1)),
            *(partial(score, each) for each in tried),
        ]
        weights = holdout.candidates(parts).weights([0.5, 0.25, 1][: len(parts)])
        self.links, self._prior = links.blended(tried, weights[1:]), weights[0] * prior

    def fit(self, events: Events, holdout: Holdout | None = None) -> None:
        pass

    def calibrate(self, holdout: Holdout, blend: list[tuple[Signal, float]]) -> None:
        """A regression of the blend's scores on its own, over the items that have both."""
        histories, excluded, _ = next(holdout.blocks())
        blended = sum(weight * signal.score(histories)[~excluded] for signal, weight in blend)
        own = (self.score(histories) + self._prior)[~excluded]
        if len(own) and np.std(blended) and own.std():
            # Even where content says little, it orders the new items among themselves.
            self._factor = max(np.corrcoef(blended, own)[0, 1], 0.05) * np.std(blended) / own.std()
            self._offset = np.mean(blended) - self._factor * own.mean()

    def finish(self, arrays: Arrays) -> None:
        """An item with no events gets the score that its features lead one to expect."""
        is_known = self.goal.is_known
        of_new = links.scaled(self.links, columns=self._factor * ~is_known)
        arrays["links"] = links.scaled(arrays["links"], columns=is_known) + of_new
        expected = self._offset + self._factor * self._prior
        arrays["prior"] = np.where(is_known, arrays["prior"], expected).astype(np.float32)


class FadedContent(LinkSignal):
    """The items whose features are most like those of the user's latest."""

    name, turn, is_faded = "faded content", 8, True

    @staticmethod
    def applies(goal: Goal) -> bool:
        return goal.has_features and goal.fades

    def __init__(self, goal: Goal, weighing: Weighing) -> None:
        super().__init__(goal, weighing)
        sources = links.scaled(goal.features, goal.is_known)
        sources.eliminate_zeros()
        self.links = nearest(goal.features, sources)

    def fit(self, events: Events, holdout: Holdout | None = None) -> None:
        pass


class KernelRidge:
    """Predicts anything about an item from its features, given that thing for the `fitted` items."""

    def __init__(self, features: sparse.csr_array, fitted: np.ndarray) -> None:
        self._features, self._fitted = features, fitted
        self._columns = features[fitted].T.tocsr()
        self._kernel = linking.gram(self._columns, self._columns)
        self._inverse = lru_cache(1)(lambda l2: linking.inverse(self._kernel, l2))

    def predict(self, l2: float, targets: np.ndarray) -> np.ndarray:
        inverse, mean = self._inverse(l2).numpy(), targets.mean()
        duals = inverse @ (targets - mean)
        predicted = self._features @ (self._columns @ duals) + mean
        predicted[self._fitted] = targets - duals / inverse.diagonal()
        return predicted

    def links(self, l2: float) -> sparse.csr_array:
        """How much each fitted item counts in the prediction for each item."""
        inverse, items = self._inverse(l2), self._features.shape[0]
        left_out = (inverse / -inverse.diagonal()[:, None]).fill_diagonal_(0)
        parts: list[Score] = [linking.strongest_of_dense(left_out, self._fitted, self._fitted, items)]
        others = np.setdiff1d(np.flatnonzero(np.diff(self._features.indptr)), self._fitted)
        for start in range(0, len(others), linking.MOST_IN_A_RIDGE):
            some = others[start : start + linking.MOST_IN_A_RIDGE]
            weights = torch.from_numpy((self._features[some] @ self._columns).toarray()) @ inverse
            parts.append(linking.strongest_of_dense(weights, some, self._fitted, items))
        return links.blended(parts, np.ones(len(parts))).T.tocsr()
