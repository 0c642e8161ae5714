"""The lists of earlier periods, with the signals' values, from which a blend is learnt."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recbole_ext.common.arrays import Arrays
from recbole_ext.ranking.holdout import Holdout
from recbole_ext.ranking.timed.items import IS_NEW
from recbole_ext.ranking.timed.table import Signals, Table

_CANDIDATES, _BY_FIRST_WEIGHTS, _BY_EACH_SIGNAL, _FURTHER_TARGETS = 224, 80, 10, 16
_DEPTH = 20
_DISCOUNTS = 1 / torch.arange(2, 2 + _DEPTH).log2()


class Examples(NamedTuple):
    """`values` is [list, candidate, signal].

    The likely candidates are those that some signal ranks high. The others are targets, or are drawn at
    random and stand for all the rest, by their `offsets`. One that is not allowed has minus infinity there.
    """

    values: Tensor
    gates: Tensor
    of_users: Tensor
    offsets: Tensor
    is_likely: Tensor
    is_hit: Tensor
    target_counts: Tensor

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def scores(self, weights: Tensor) -> Tensor:
        """[list, candidate], for `weights` that are [gate, signal]."""
        return torch.bmm((self.gates @ weights).unsqueeze(1), self.values.transpose(1, 2)).squeeze(1)

    def gains(self, scores: Tensor) -> Tensor:
        """Each list's NDCG among its likely candidates."""
        best = scores.masked_fill(~self.is_likely, -torch.inf).topk(min(_DEPTH, scores.shape[1])).indices
        found = (self.is_hit & self.is_likely).gather(1, best).float() @ _DISCOUNTS[: best.shape[1]]
        return found / self.ideal_gains(_DEPTH)

    def ideal_gains(self, depth: int) -> Tensor:
        return _DISCOUNTS.cumsum(0)[self.target_counts.clamp(1, depth) - 1]


def examples_of(
    arrays: Arrays, holdout: Holdout, first_weights: dict[str, np.ndarray], random: np.random.Generator
) -> Examples:
    """The signals are those of `first_weights`, in their order."""
    signals, parts = Signals(arrays), []
    for histories, excluded, is_target in holdout.blocks():
        table, is_likely = Table(signals, histories), np.zeros(excluded.shape, bool)
        first = table.scores(first_weights)
        sources = [*table.products, np.where(table.of_items[IS_NEW] > 0, first, -np.inf)]
        for scores, count in [(first, _BY_FIRST_WEIGHTS), *((each, _BY_EACH_SIGNAL) for each in sources)]:
            np.put_along_axis(
                is_likely, _best_places(np.where(excluded, -np.inf, scores), count), True, axis=1
            )
        is_likely &= ~excluded
        draws = random.random(excluded.shape, np.float32)
        is_further = is_target & ~is_likely & ~excluded
        is_further &= draws * is_further.sum(axis=1, keepdims=True) < _FURTHER_TARGETS
        items = _best_places(draws + 2 * is_likely + is_further - 9 * excluded, _CANDIDATES)
        is_rest = ~(is_likely | is_further | excluded)
        likely, hit, drawn, void = (
            np.take_along_axis(each, items, axis=1) for each in (is_likely, is_target, is_rest, excluded)
        )
        stands_for = is_rest.sum(axis=1, keepdims=True).clip(1) / drawn.sum(axis=1, keepdims=True).clip(1)
        offsets = np.where(void, -np.inf, drawn * np.log(stands_for)).astype(np.float32)
        values = table.at(items, list(first_weights))
        columns = values, table.gates, table.of_users, offsets, likely, hit & ~void, is_target.sum(axis=1)
        parts.append(Examples(*(torch.from_numpy(column[(hit & ~void).any(axis=1)]) for column in columns)))
    return Examples.joined(parts)


def _best_places(scores: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` largest scores, in any order."""
    return torch.from_numpy(scores).topk(min(count, scores.shape[1]), sorted=False).indices.numpy()
