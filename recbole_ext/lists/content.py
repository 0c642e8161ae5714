"""Links between items from their words or fields alone. They reach items that nobody has picked yet."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from recbole_ext.lists import links
from recbole_ext.lists.blend import Trial, constant, product, walk
from recbole_ext.lists.events import Events
from recbole_ext.lists.history import weighed
from recbole_ext.lists.holdout import MOST_USERS

# Larger catalogues are searched by their most telling features, and get no ridge.
_MOST_COMPARED, _MOST_REGRESSED = 5000, 20_000
_FEATURES_AN_ITEM, _ITEMS_A_FEATURE = 32, 300
_NEIGHBOURS, _LENDERS = 200, 20


class Content(NamedTuple):
    """What an item's features alone say for it. For an item with events, as if it had none."""

    links: sparse.csr_array
    prior: np.ndarray


def weighed_features(
    parts: list[sparse.csr_array], counted: np.ndarray | slice = slice(None)
) -> sparse.csr_array | None:
    """Rows of unit length, in which each part counts alike and a rare feature more than a common one.

    Only the `counted` items say what is rare.
    """
    weighed = []
    for counts in parts:
        known = counts[counted]
        rarity = 1 + np.log((1 + known.shape[0]) / (1 + np.bincount(known.indices, minlength=known.shape[1])))
        weighed.append(links.unit_rows(links.scaled(counts, columns=rarity)))
    return links.unit_rows(sparse.hstack(weighed, format="csr")) if weighed else None


def solve_content(
    events: Events, features: sparse.csr_array, wanted: np.ndarray, random: np.random.Generator
) -> Content:
    """Each item is left out in turn, so every training event can judge the settings."""
    items = features.shape[0]
    counts = np.bincount(events.items[wanted], minlength=items)
    is_known = (np.bincount(events.items, minlength=items) > 0) & (np.diff(features.indptr) > 0)
    users = np.sort(random.permutation(np.unique(events.users))[:MOST_USERS])
    shape = len(users), items
    inputs, targets = (
        weighed(events.of_users(users), shape, 0),
        events.take(wanted).of_users(users).matrix(shape),
    )
    trial = Trial(sparse.csr_array(shape, dtype=np.float32), targets, is_known)

    # A sample, and not the commonest items, or the ridge would not see what makes an item rare.
    fitted = np.sort(random.permutation(np.flatnonzero(is_known))[: links.MOST_IN_A_RIDGE])
    ridge = _KernelRidge(features, fitted)
    popularity = np.sqrt(counts[fitted]).astype(np.float32)
    prior = min(
        (ridge.predict(strength, popularity) for strength in (0.25, 1.0, 4.0, 16.0)),
        key=lambda predicted: np.square(predicted[fitted] - popularity).sum(),
    )
    tried = [nearest(features, features)]
    if items <= _MOST_REGRESSED:
        solve: Callable[[float], sparse.csr_array] = cache(ridge.links)
        tried.append(solve(walk(2.0, 3, lambda strength: trial.alone(product(inputs, solve(strength))), 2)))
    signals = [constant(prior, len(users)), *(product(inputs, each) for each in tried)]
    weights = trial.weights(trial.narrow(signals), [0.5, 0.25, 1][: len(signals)])
    return Content(links.blended(tried, weights[1:]), weights[0] * prior)


def nearest(features: sparse.csr_array, sources: sparse.csr_array) -> sparse.csr_array:
    """Each item's links from the `sources` most like it. Cubing the cosine favours the very like."""
    own, others = features, sources.T.tocsr()
    if features.shape[0] > _MOST_COMPARED:
        own, others = (
            links.strongest(own.copy(), _FEATURES_AN_ITEM),
            links.strongest(others, _ITEMS_A_FEATURE),
        )
    count = min(_NEIGHBOURS, links.links_an_item(features.shape[0]))
    return links.without_diagonal(links.strongest_of_product(own, others, count + 1)).power(3).T.tocsr()


def lenders_for(counts: list[sparse.csr_array], trained: np.ndarray, new: int) -> sparse.csr_array:
    """[new item, item]: shares of the `trained` items that are most like each of the last `new` rows."""
    features = weighed_features(counts, trained)
    assert features is not None
    known = features.shape[0] - new
    sources = links.scaled(features[:known], np.bincount(trained, minlength=known) > 0)
    sources.eliminate_zeros()
    likeness = links.strongest_of_product(features[known:], sources.T.tocsr(), _LENDERS).power(2)
    return links.scaled(likeness, 1 / likeness.sum(axis=1).clip(min=1e-20))


def with_lent_rows(table: torch.Tensor, shares: sparse.csr_array) -> torch.Tensor:
    return torch.cat([table, torch.from_numpy(shares @ table.numpy()).to(table.dtype)])


class _KernelRidge:
    """Predicts anything about an item from its features, given that thing for the `fitted` items."""

    def __init__(self, features: sparse.csr_array, fitted: np.ndarray) -> None:
        self._features, self._fitted = features, fitted
        self._columns = features[fitted].T.tocsr()
        self._kernel = links.gram(self._columns, self._columns)
        self._inverse = lru_cache(1)(lambda strength: links.inverse(self._kernel, strength))

    def predict(self, strength: float, targets: np.ndarray) -> np.ndarray:
        inverse, mean = self._inverse(strength).numpy(), targets.mean()
        duals = inverse @ (targets - mean)
        predicted = self._features @ (self._columns @ duals) + mean
        predicted[self._fitted] = targets - duals / inverse.diagonal()
        return predicted

    def links(self, strength: float) -> sparse.csr_array:
        """How much each fitted item counts in the prediction for each item."""
        inverse, items = self._inverse(strength), self._features.shape[0]
        left_out = (inverse / -inverse.diagonal()[:, None]).fill_diagonal_(0)
        parts = [links.strongest_of_dense(left_out, self._fitted, self._fitted, items)]
        others = np.setdiff1d(np.flatnonzero(np.diff(self._features.indptr)), self._fitted)
        for start in range(0, len(others), links.MOST_IN_A_RIDGE):
            some = others[start : start + links.MOST_IN_A_RIDGE]
            weights = torch.from_numpy((self._features[some] @ self._columns).toarray()) @ inverse
            parts.append(links.strongest_of_dense(weights, some, self._fitted, items))
        return links.blended(parts, np.ones(len(parts))).T.tocsr()
