"""Lists of unequal length, kept end to end in one tensor."""

import torch
from torch import Tensor


def firsts_of(counts: Tensor) -> Tensor:
    """Where each list starts."""
    return counts.cumsum(0) - counts


def spans(firsts: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Pairs of a span's number and a place in it, for spans of `counts` places from `firsts` on."""
    row = torch.repeat_interleave(counts)
    return row, torch.arange(len(row), device=row.device) + (firsts - firsts_of(counts))[row]
