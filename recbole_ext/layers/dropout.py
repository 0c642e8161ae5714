"""Dropout that is cheap on a CPU."""

from math import log

import torch
from torch import Tensor, nn


def rate_for(item_counts: Tensor) -> float:
    """From 0.5 at 10 training rows an item down to 0.1 at 550."""
    rows_an_item = int(item_counts.sum()) / int(item_counts.count_nonzero())
    return min(max(0.5 - 0.1 * log(rows_an_item / 10), 0.1), 0.5)


class ByteDropout(nn.Dropout):
    """PyTorch's CPU dropout draws a number for each element. Here one draw serves eight, a byte each.

    So the rate is rounded to a multiple of 1/256.
    """

    def forward(self, values: Tensor) -> Tensor:
        dropped = round(self.p * 256)
        if not self.training or values.device.type != "cpu" or dropped in (0, 256):
            return super().forward(values)
        draws = torch.empty(values.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.uint8)[: values.numel()].ge_(dropped).view(values.shape)
        return values * kept.to(values.dtype).mul_(256 / (256 - dropped))
