"""Lists for users who are known only in the source domain, from their neighbours among the shared users."""

from typing import Any

import numpy as np
from scipy import sparse

from recbole_ext.lists import links
from recbole_ext.lists.blend import Signal, Trial, constant, product
from recbole_ext.lists.solved import Solved
from recbole_ext.models.nmacdr.heads import HEADS, Search, Spaces

# Above this many shared users, `auto` searches by LSH, which is faster there.
MOST_FOR_EXACT_SEARCH = 30_000
_SHARPNESS = (0.5, 0.5, 1.0)
_ITEMS_SPREAD = 200
_USERS_LEFT_OUT, _WARM_USERS = 1200, 200
# A lead must be this many standard errors to take the list away from popularity.
_CAUTION = 1.5


class NeighbourLists(Solved):
    """Multi-head attention over the shared users, whose values are the target items that they picked.

        a_hv = softmax_v(s_h log cos_h(u, v))      over the k nearest in head h
        lent_h = sum_v a_hv items_v / sqrt(|items_v|)
        relevance = prior + sum_h w_h lent_h + (w mean_h lent_h + w' own) . spread

    `spread` links target items that were picked together, and `own` are the user's target items, if any.
    Without attention, s is 0. Each shared user is left out in turn to choose the weights w.
    """

    def __init__(self, neighbours: int, search: str, attends: bool, seed: int) -> None:
        super().__init__()
        self._neighbours, self._method, self._attends, self._seed = neighbours, search, attends, seed
        self._searched: tuple[Any, Search] | None = None

    @property
    def search(self) -> Search:
        arrays = self.arrays
        if self._searched is None or self._searched[0] is not arrays["sets"]:
            by_lsh = self._method == "lsh" or (
                self._method == "auto" and len(arrays["shared"]) > MOST_FOR_EXACT_SEARCH
            )
            spaces = Spaces(arrays["related"], arrays["axes"])
            self._searched = (
                arrays["sets"],
                Search(arrays["sets"], spaces, self._neighbours, by_lsh, self._seed),
            )
        return self._searched[1]

    def attention(self, sets: sparse.csr_array, users: np.ndarray) -> list[sparse.csr_array]:
        """For each head, [user, shared user]. A user is no neighbour of their own."""
        shared = self.arrays["shared"]
        places = shared.searchsorted(users).clip(max=len(shared) - 1)
        cosines = self.search.nearest(sets, np.where(shared[places] == users, places, -1))
        return list(map(_softmax, cosines, np.multiply(_SHARPNESS, self._attends)))

    def scores(self, sets: sparse.csr_array, own: sparse.csr_array, users: np.ndarray) -> np.ndarray:
        """[user, target item], from the users' source items and their own target items."""
        arrays, heads = self.arrays, self.attention(sets, users)
        *of_heads, of_spread, of_own = arrays["weights"]
        to_spread = (
            links.strongest(_mean(heads) @ arrays["values"], _ITEMS_SPREAD) * of_spread
            + links.unit_rows(own) * of_own
        )
        lent = links.blended(heads, of_heads) @ arrays["values"]
        return arrays["prior"] + lent.toarray() + (to_spread @ arrays["spread"]).toarray()

    def reasons(self, sets: sparse.csr_array, user: int, item: int) -> dict[str, np.ndarray]:
        """For each shared user: the attention in each head, and what they add to the relevance of `item`."""
        arrays, heads = self.arrays, self.attention(sets, np.array([user]))
        *of_heads, of_spread, _ = arrays["weights"]
        picked = arrays["values"][:, [item]].toarray()[:, 0]
        spreading = links.strongest(_mean(heads) @ arrays["values"], _ITEMS_SPREAD).toarray()[0] > 0
        related = arrays["values"] @ (arrays["spread"][:, [item]].toarray()[:, 0] * spreading)
        direct, mean = (each.toarray()[0] for each in (links.blended(heads, of_heads), _mean(heads)))
        columns = {
            "picked it": picked > 0,
            **{name: head.toarray()[0] for name, head in zip(HEADS, heads, strict=True)},
        }
        return columns | {"adds": direct * picked + of_spread * mean * related}

    def own_reasons(self, own: np.ndarray, item: int) -> np.ndarray:
        """What each of a user's target items adds to the relevance of `item`."""
        return (
            self.arrays["spread"][own][:, [item]].toarray()[:, 0]
            * self.arrays["weights"][-1]
            / len(own) ** 0.5
        )

    def solve(self, source: sparse.csr_array, target: sparse.csr_array) -> None:
        """Both are users by items. `target` has the training rows whose like a list should find."""
        random = np.random.default_rng(self._seed)
        shared = np.flatnonzero(np.diff(source.indptr) * np.diff(target.indptr).clip(max=1))
        # With nobody to learn from, the padding user stands in, and the list is by popularity.
        shared = shared if len(shared) else np.zeros(1, int)
        self.arrays = {"shared": shared, "sets": source[shared], **Spaces.of(source, self._seed)._asdict()}
        self.arrays["values"] = values = links.unit_rows(target[shared])
        places = random.permutation(len(shared))[:_USERS_LEFT_OUT]
        users, targets = shared[places], target[shared[places]]
        trial = Trial(
            sparse.csr_array(targets.shape, dtype=np.float32), targets, np.ones(target.shape[1], bool)
        )

        heads = self.attention(source[users], users)
        priors = target.sum(axis=0), values.sum(axis=0)
        signals = [_without_own(*pair) for pair in zip(priors, (targets, values[places]), strict=True)]
        spread = _spread_without_own(target, users)
        signals += [
            *(product(head, values) for head in heads),
            spread(links.strongest(_mean(heads) @ values, _ITEMS_SPREAD)),
        ]
        weights = trial.weights(trial.narrow(signals), [1] + [0] * (len(signals) - 1), _CAUTION)
        weights[0] = max(weights[0], 1e-3 / priors[0].max(initial=1))

        def cold(some: slice) -> np.ndarray:
            return np.sum(
                [weight * each(some) for weight, each in zip(weights, signals, strict=True) if weight], axis=0
            )

        of_own = self._weight_of_own(targets, spread, cold, random)
        self.arrays |= {
            "weights": np.append(weights[2:], of_own).astype(np.float32),
            "prior": (weights[:2] @ np.stack(priors)).astype(np.float32),
            "spread": _spread_of(target),
        }

    def _weight_of_own(
        self, picks: sparse.csr_array, spread: Any, cold: Signal, random: np.random.Generator
    ) -> float:
        """For users who have target items already: half of them must find the other half."""
        picks = picks[:_WARM_USERS]
        known = picks.copy()
        known.data *= random.random(known.nnz) < 0.5
        known.eliminate_zeros()
        trial = Trial(known, picks - known, np.ones(picks.shape[1], bool))
        of_cold, of_own = trial.weights(trial.narrow([cold, spread(links.unit_rows(known))]), [1, 0])
        return of_own / max(of_cold, 0.05)


def _softmax(cosines: sparse.csr_array, sharpness: float) -> sparse.csr_array:
    weights = cosines.copy()
    weights.data **= np.float32(sharpness)
    return links.scaled(weights, 1 / weights.sum(axis=1).clip(min=1e-30))


def _mean(heads: list[sparse.csr_array]) -> sparse.csr_array:
    return links.blended(heads, [1 / len(heads)] * len(heads))


def _without_own(counts: np.ndarray, own: sparse.csr_array) -> Signal:
    return lambda some: constant(counts, own.shape[0])(some) - own[some].toarray()


def _spread_of(picks: sparse.csr_array) -> sparse.csr_array:
    """How often those who picked one item picked another. A user with many items counts for less."""
    given = links.scaled(picks.T.tocsr(), 1 / (picks.sum(axis=0) + 5))
    others = links.scaled(picks, np.diff(picks.indptr).clip(min=1) ** -0.5)
    return links.without_diagonal(links.strongest_of_product(given, others, links.NEIGHBOURS // 2))


def _spread_without_own(picks: sparse.csr_array, users: np.ndarray) -> Any:
    """Makes signals that spread a row for each of `users`, by links that the user had no part in."""
    halves = [np.arange(len(users)) % 2 == half for half in (0, 1)]
    others = (np.setdiff1d(np.arange(picks.shape[0]), users[half]) for half in halves)
    both = sparse.vstack([_spread_of(picks[some]) for some in others], format="csr")

    def signal_of(rows: sparse.csr_array) -> Signal:
        parts = (links.scaled(rows, half[: rows.shape[0]]) for half in halves)
        own = sparse.hstack(list(parts), format="csr")
        own.eliminate_zeros()
        return product(own, both)

    return signal_of
