"""Chooses how much each signal counts, on training rows that were held out of the signals."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from scipy import optimize, sparse
from torch import Tensor

T = TypeVar("T")

# Deeper than a list that is shown, because a deeper score varies less from sample to sample.
_DEPTH = 20
_CANDIDATES_A_SIGNAL = 60
_CELLS_AT_ONCE = 2**21
# With more than one cell in this many filled, a dense matrix multiplies faster.
_DENSE_FROM = 12
# The precision of the prior on a weight.
_PULL = 16.0
_SHARES = (0.0, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0, 2.0, 4.0)

# From a slice of the users to scores, as [user, item].
Signal = Callable[[slice], np.ndarray]


class Trial:
    """Held-out `targets` of some users, to be found among the `allowed` items that they have not `seen`."""

    def __init__(self, seen: sparse.csr_array, targets: sparse.csr_array, allowed: np.ndarray) -> None:
        self.seen, self.targets, self.allowed = seen, targets, allowed
        self._discounts = 1 / torch.arange(2, 2 + _DEPTH).log2()
        self._ideal = self._discounts.cumsum(0)[np.diff(targets.indptr).clip(1, _DEPTH) - 1]

    def narrow(self, signals: Sequence[Signal]) -> Tensor:
        """Keep the candidates that some signal ranks high, and return [signal, user, candidate]."""
        parts, step = [], max(1, _CELLS_AT_ONCE // len(self.allowed))
        slices = [
            slice(start, min(start + step, self.seen.shape[0]))
            for start in range(0, self.seen.shape[0], step)
        ]
        for some in slices:
            excluded = torch.from_numpy((self.seen[some].toarray() > 0) | ~self.allowed)
            scores = [torch.from_numpy(signal(some)) for signal in signals]
            count = min(_CANDIDATES_A_SIGNAL, len(self.allowed))
            best = [
                each.masked_fill(excluded, -torch.inf).topk(count, sorted=False).indices for each in scores
            ]
            items = torch.cat(best, dim=1).sort().values
            is_void = excluded.gather(1, items) | (items.diff(dim=1, prepend=items[:, :1] - 1) == 0)
            is_hit = torch.from_numpy(self.targets[some].toarray() > 0).gather(1, items) & ~is_void
            parts.append((torch.stack([each.gather(1, items) for each in scores], dim=1), is_void, is_hit))
        values, self._is_void, self._is_hit = map(torch.cat, zip(*parts, strict=True))
        # The other users gain nothing under any weights.
        self._hopeful = self._is_hit.any(dim=1)
        self._is_void, self._is_hit = self._is_void[self._hopeful], self._is_hit[self._hopeful]
        return values[self._hopeful].transpose(0, 1).contiguous()

    def alone(self, signal: Signal) -> Tensor:
        """Each user's NDCG under one signal."""
        return self.gains(self.narrow([signal])[0])

    def gains(self, scores: Tensor) -> Tensor:
        """Each user's NDCG, given the candidates' scores. A tie counts against a target."""
        scores = (scores - self._is_hit * (scores.abs() * 1e-6 + 1e-30)).masked_fill(
            self._is_void, -torch.inf
        )
        hits = self._is_hit.gather(1, scores.topk(min(_DEPTH, scores.shape[1])).indices)
        found = torch.zeros_like(self._ideal).masked_scatter(
            self._hopeful, hits.float() @ self._discounts[: hits.shape[1]]
        )
        return found / self._ideal

    def weights(self, values: Tensor, first: Sequence[float], caution: float = 1.0) -> np.ndarray:
        """A weight for each signal. They leave `first` only for a gain of `caution` standard errors."""
        if not values.numel():
            return np.zeros(len(first), np.float32)
        counted = (~self._is_void).float()
        centred = (
            values - (values * counted).sum(2, keepdim=True) / counted.sum(1, keepdim=True).clamp(min=1)
        ) * counted
        spreads = (centred.square().sum(dim=(1, 2)) / counted.sum().clamp(min=1)).sqrt()
        scales = torch.where(spreads > 1e-6 * values.abs().amax(dim=(1, 2)), 1 / spreads, 0)

        def gains(shares: tuple[float, ...]) -> Tensor:
            return self.gains(torch.tensordot(torch.tensor(shares) * scales, values, 1))

        shares = start = tuple(map(float, first))
        for _ in range(2):
            for place in range(len(shares)):
                others = [(*shares[:place], share, *shares[place + 1 :]) for share in _SHARES]
                shares = best_of(shares, filter(any, others), gains, caution / 2)
        return (torch.tensor(best_of(start, [shares], gains, caution)) * scales).numpy()

    def likeliest(self, values: Tensor, first: Sequence[float]) -> np.ndarray:
        """Weights of 0 or more, under which a softmax over the candidates finds the targets most likely.

        Few targets leave them near `first`. The signals must be on the scale of log-odds.
        """
        start = np.array(first, float)
        if not values.numel():
            return start
        targets = self._is_hit / self._is_hit.sum(dim=1, keepdim=True)

        def loss_and_slope(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logits = torch.tensordot(torch.from_numpy(weights), exact, 1)
            logs = logits.masked_fill(self._is_void, -1e30).log_softmax(dim=1)
            slope, away = torch.tensordot(exact, logs.exp() - targets).numpy(), weights - start
            return _PULL * away @ away / 2 - float((logs * targets).sum()), slope + _PULL * away

        exact = values.double()
        return optimize.minimize(loss_and_slope, start, jac=True, bounds=[(0, None)] * len(start)).x


def best_of(current: T, others: Iterable[T], gains: Callable[[T], Tensor], caution: float = 0.5) -> T:
    """The choice whose lead over `current` is surest, if that is more than `caution` standard errors."""
    best, margin, base = current, 0.0, gains(current)
    for other in others if len(base) > 1 else ():
        leads = gains(other) - base
        if (sure := float(leads.mean() - caution * leads.std() / len(leads) ** 0.5)) > margin:
            best, margin = other, sure
    return best


def walk(start: float, factor: float, gains: Callable[[float], Tensor], most_steps: int = 4) -> float:
    """Scale a setting up, or else down, for as long as that gains."""
    gains, best = cache(gains), start
    for step in (factor, 1 / factor):
        for _ in range(most_steps):
            if (better := best_of(best, [best * step], gains)) == best:
                break
            best = better
        if best != start:
            break
    return best


def product(rows: sparse.csr_array, links: sparse.csr_array) -> Signal:
    if links.nnz * _DENSE_FROM > links.shape[0] * links.shape[1]:
        dense = links.toarray()
        return lambda some: rows[some] @ dense
    return lambda some: (rows[some] @ links).toarray()


def constant(scores: np.ndarray, users: int) -> Signal:
    return lambda some: np.tile(scores.astype(np.float32), (len(range(users)[some]), 1))
