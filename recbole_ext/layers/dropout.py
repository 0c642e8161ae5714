"""Dropout that is cheap on a CPU."""

import torch
from torch import Tensor, nn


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
