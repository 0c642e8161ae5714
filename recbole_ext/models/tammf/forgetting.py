"""Ebbinghaus's forgetting curve."""

import torch


def retention(seconds: torch.Tensor, k: float, c: float) -> torch.Tensor:
    """f(t) = k / (log10(t)^c + k), where t = 1 + |seconds| / 60 is in minutes."""
    return k / (torch.log10(1 + seconds.abs() / 60) ** c + k)
