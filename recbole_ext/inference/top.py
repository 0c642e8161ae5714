"""The best items of each row, without sorting them all."""

import torch
from torch import Tensor


def best_places(scores: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """The row, rank from 0 and item of each row's best `k` finite scores. In a tie the lower item wins."""
    scores = scores.nan_to_num(-torch.inf, torch.inf, -torch.inf)
    k = min(k, scores.shape[1])
    least = scores.topk(k, dim=1).values[:, -1:]
    is_above, is_level = scores > least, scores == least
    room = k - is_above.sum(dim=1, keepdim=True)
    items = (is_above | (is_level & (is_level.cumsum(dim=1) <= room))).nonzero()[:, 1].view(len(scores), k)
    best, order = scores.gather(1, items).sort(dim=1, descending=True, stable=True)
    row, rank = (best > -torch.inf).nonzero(as_tuple=True)
    return row, rank, items.gather(1, order)[row, rank]
