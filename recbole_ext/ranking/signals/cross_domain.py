"""Lists for users who are known only in a source domain, from their neighbours among the shared users."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from recbole_ext.ranking import links
from recbole_ext.ranking.events import Events, Histories
from recbole_ext.ranking.goal import Goal
from recbole_ext.ranking.holdout import Holdout, Score
from recbole_ext.ranking.signals.base import Arrays
from recbole_ext.ranking.user_search import HEADS, Search, Spaces, is_by_lsh

_SHARPNESS = (0.5, 0.5, 1.0)
_ITEMS_SPREAD = 200
_USERS_LEFT_OUT, _WARM_USERS = 1200, 200
# A lead must be this many standard errors to take the list away from popularity.
_CAUTION = 1.5


def search_settings(neighbours: int, method: str, shared_users: int, attends: bool, seed: int) -> np.ndarray:
    return np.array([neighbours, is_by_lsh(method, shared_users), attends, seed], np.int64)


class CrossDomainNeighbours:
    """Multi-head attention over the shared users, whose values are the target items that they picked.

        a_hv = softmax_v(s_h log cos_h(u, v))      over the k nearest in head h
        lent_h = sum_v a_hv items_v / sqrt(|items_v|)
        score = prior + sum_h w_h lent_h + (w mean_h lent_h + w' own) . spread

    `spread` links target items that were picked together, and `own` are the user's target items, if any.
    Without attention, s is 0. It is not linear in the history, so it keeps arrays of its own.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    @cached_property
    def _search(self) -> Search:
        arrays, (count, by_lsh, _, seed) = self.arrays, self.arrays["search"].tolist()
        return Search(arrays["sets"], Spaces(arrays["related"], arrays["axes"]), count, bool(by_lsh), seed)

    def attention(self, histories: Histories) -> list[sparse.csr_array]:
        """For each head, [user, shared user]. A user is no neighbour of their own."""
        shared, users = self.arrays["shared"], histories.users
        places = shared.searchsorted(users).clip(max=len(shared) - 1)
        cosines = self._search.nearest(histories.source, np.where(shared[places] == users, places, -1))
        for head, sharpness in zip(cosines, _SHARPNESS, strict=True):
            head.data **= np.float32(sharpness * self.arrays["search"][2])
        return list(map(links.summing_to_one, cosines))

    def _most_lent(self, heads: list[sparse.csr_array]) -> sparse.csr_array:
        return links.strongest(_mean(heads) @ self.arrays["values"], _ITEMS_SPREAD)

    def score(self, histories: Histories) -> np.ndarray:
        """Without the prior."""
        arrays, heads, own = self.arrays, self.attention(histories), histories.events.matrix(histories.shape)
        *of_heads, of_spread, of_own = arrays["weights"]
        to_spread = self._most_lent(heads) * of_spread + links.unit_rows(own) * of_own
        lent = links.blended(heads, of_heads) @ arrays["values"]
        return lent.toarray() + (to_spread @ arrays["spread"]).toarray()

    def reasons(self, history: Histories, item: int) -> dict[str, np.ndarray]:
        """For each shared user: the attention in each head, and what they add to the score of `item`."""
        arrays, heads = self.arrays, self.attention(history)
        *of_heads, of_spread, _ = arrays["weights"]
        picked, spread = (arrays[name][:, [item]].toarray()[:, 0] for name in ("values", "spread"))
        related = arrays["values"] @ (spread * (self._most_lent(heads).toarray()[0] > 0))
        direct, mean = (each.toarray()[0] for each in (links.blended(heads, of_heads), _mean(heads)))
        columns = {name: head.toarray()[0] for name, head in zip(HEADS, heads, strict=True)}
        return {"picked it": picked > 0, **columns, "adds": direct * picked + of_spread * mean * related}

    def own_reasons(self, own: np.ndarray, item: int) -> np.ndarray:
        """What each of a user's target items adds to the score of `item`."""
        spread = self.arrays["spread"][own][:, [item]].toarray()[:, 0]
        return spread * self.arrays["weights"][-1] / max(len(own), 1) ** 0.5

    @classmethod
    def fit(cls, goal: Goal) -> "CrossDomainNeighbours":
        """Each shared user is left out in turn to choose the weights."""
        source, target = goal.source, goal.wanted_matrix(goal.events)
        assert source is not None
        shared = np.flatnonzero(np.diff(source.indptr) * np.diff(target.indptr).clip(max=1))
        # With nobody to learn from, the padding user stands in, and the list is by popularity.
        shared = shared if len(shared) else np.zeros(1, int)
        values = links.unit_rows(target[shared])
        how = goal.neighbours, goal.neighbour_search, len(shared), goal.attends_to_neighbours, goal.seed
        arrays = {"shared": shared, "sets": source[shared], "values": values, "search": search_settings(*how)}
        fitted = cls(arrays | Spaces.of(source, goal.seed)._asdict())

        places = goal.random.permutation(len(shared))[:_USERS_LEFT_OUT]
        users, targets = shared[places], target[shared[places]]
        cold = _histories_of(targets * 0)
        heads = fitted.attention(cold._replace(users=users, source=source[users]))
        priors, spread = (target.sum(axis=0), values.sum(axis=0)), _spread_without_own(target, users)
        parts: list[Score] = [
            *(partial(_without_own, *pair) for pair in zip(priors, (targets, values[places]), strict=True)),
            *(partial(_product, head, values) for head in heads),
            spread(fitted._most_lent(heads)),
        ]
        everything = np.ones(goal.shape[1], bool)
        weights = Holdout(cold, targets, everything).candidates(parts).weights([1] + [0] * 5, _CAUTION)
        weights[0] = max(weights[0], 1e-3 / priors[0].max(initial=1))

        def as_cold(some: Histories) -> np.ndarray:
            return np.sum([weight * part(some) for weight, part in zip(weights, parts, strict=True)], axis=0)

        # For users who have target items already: half of them must find the other half.
        known = targets[:_WARM_USERS].copy()
        known.data *= goal.random.random(known.nnz) < 0.5
        known.eliminate_zeros()
        warm = Holdout(_histories_of(known), targets[:_WARM_USERS] - known, everything, True)
        of_cold, of_own = warm.candidates([as_cold, spread(links.unit_rows(known))]).weights([1, 0])
        fitted.arrays |= {
            "weights": np.append(weights[2:], of_own / max(of_cold, 0.05)).astype(np.float32),
            "prior": (weights[:2] @ np.stack(priors)).astype(np.float32),
            "spread": _spread_of(target),
        }
        return fitted


def _histories_of(interactions: sparse.csr_array) -> Histories:
    """The users are numbered by their rows."""
    rows, items = interactions.nonzero()
    count, item_count = interactions.shape
    return Histories(Events(rows, items, *np.zeros((2, len(rows)))), np.arange(count), item_count)


def _mean(heads: list[sparse.csr_array]) -> sparse.csr_array:
    return links.blended(heads, [1 / len(heads)] * len(heads))


def _product(rows: sparse.csr_array, found: sparse.csr_array, some: Histories) -> np.ndarray:
    return links.product(rows[some.users], found)


def _without_own(counts: np.ndarray, own: sparse.csr_array, some: Histories) -> np.ndarray:
    return counts.astype(np.float32) - own[some.users].toarray()


def _spread_of(interactions: sparse.csr_array) -> sparse.csr_array:
    """How often those who picked one item picked another. A user with many items counts for less."""
    given = links.scaled(interactions.T.tocsr(), 1 / (interactions.sum(axis=0) + 5))
    others = links.scaled(interactions, np.diff(interactions.indptr).clip(min=1) ** -0.5)
    return links.without_diagonal(links.strongest_of_product(given, others, links.NEIGHBOURS // 2))


def _spread_without_own(
    interactions: sparse.csr_array, users: np.ndarray
) -> Callable[[sparse.csr_array], Score]:
    """Makes scores that spread a row for each of `users`, by links that the user had no part in."""
    halves = [np.arange(len(users)) % 2 == half for half in (0, 1)]
    others = (np.setdiff1d(np.arange(interactions.shape[0]), users[half]) for half in halves)
    both = sparse.vstack([_spread_of(interactions[some]) for some in others], format="csr")

    def score_of(rows: sparse.csr_array) -> Score:
        own = sparse.hstack([links.scaled(rows, half[: rows.shape[0]]) for half in halves], format="csr")
        own.eliminate_zeros()
        return partial(_product, own, both)

    return score_of
