"""The best items of each row, without sorting them all."""

import torch
from torch import Tensor


def best_places(scores: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """The row, rank from 0 and item of each row's best `k` finite scores. In a tie the lower item wins."""
    k = min(k, scores.shape[1])
    best, items = scores.topk(min(k + 1, scores.shape[1]), dim=1)
    # The first item that is left out tells whether a tie reaches across the cut.
    is_unsure = best.isnan().any(dim=1) | ((best[:, k - 1] == best[:, -1]) & (best[:, -1] > -torch.inf))
    items = items[:, :k].sort(dim=1).values
    if is_unsure.any():
        items[is_unsure] = _first_of_ties(_without_nan(scores[is_unsure]), k)
    best, order = _without_nan(scores.gather(1, items)).sort(dim=1, descending=True, stable=True)
    row, rank = (best > -torch.inf).nonzero(as_tuple=True)
    return row, rank, items.gather(1, order)[row, rank]


def _without_nan(scores: Tensor) -> Tensor:
    return scores.nan_to_num(-torch.inf, torch.inf, -torch.inf)


def _first_of_ties(scores: Tensor, k: int) -> Tensor:
    least = scores.topk(k, dim=1).values[:, -1:]
    is_above, is_level = scores > least, scores == least
    room = k - is_above.sum(dim=1, keepdim=True)
    return (is_above | (is_level & (is_level.cumsum(dim=1) <= room))).nonzero()[:, 1].view(len(scores), k)
