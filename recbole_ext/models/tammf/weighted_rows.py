"""Weighted sums of a table's rows, with gradients that cost several times less than PyTorch's on a CPU."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# Small enough to stay in a core's cache.
_SUMS_AT_ONCE = 1024


def weighted_rows(table: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
    """Row n is sum_j weights[n, j] * table[ids[n, j]]."""
    return _WeightedRows.apply(table, ids, weights)


class _WeightedRows(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        context.save_for_backward(table, ids, weights)
        return _sums(table, ids, None, weights)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor]:
        table, ids, weights = context.saved_tensors
        order, uses = ids.flatten().argsort(stable=True), ids.flatten().bincount(minlength=len(table))
        of_table = _sums(gradient, order // ids.shape[1], uses.cumsum(0) - uses, weights.take(order))
        of_weights = [
            functional.embedding(some, table).mul_(part.unsqueeze(1)).sum(dim=2)
            for some, part in zip(ids.split(_SUMS_AT_ONCE), gradient.split(_SUMS_AT_ONCE), strict=True)
        ]
        return of_table, None, torch.cat(of_weights)


def _sums(table: Tensor, ids: Tensor, starts: Tensor | None, weights: Tensor) -> Tensor:
    table, weights = table.detach().contiguous(), weights.detach().to(table.dtype)
    return functional.embedding_bag(ids, table, starts, mode="sum", per_sample_weights=weights)
