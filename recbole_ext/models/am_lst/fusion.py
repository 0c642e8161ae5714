"""Two scores of a pair to one. Scores have any shape, and a context broadcasts to it on its last axis."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

_CELLS = 8192


class FixedFusion(nn.Module):
    """y = w_1 s_1 + w_2 s_2 + b"""

    def __init__(self, first_weights: Sequence[float]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(first_weights))
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, scores: Sequence[Tensor], context: Tensor) -> Tensor:
        return self.weight[0] * scores[0] + self.weight[1] * scores[1] + self.bias

    def second_share(self, scores: Sequence[Tensor], context: Tensor) -> Tensor:
        return normalize(self.weight.abs(), p=1, dim=0)[1].expand_as(scores[0])

    def penalty(self) -> Tensor:
        return self.bias.new_zeros(())

    def as_lines(self) -> dict[str, Tensor]:
        """What the runtime's `Fusion` reads."""
        return {"scales": self.weight, "origins": pad(self.bias[None], (0, 1))}


class AttentionFusion(nn.Module):
    """x_k = s_k v_k + c_k,  a = softmax_k(h . relu(W x_k + b)),  y = P . sum_k a_k x_k

    The second logit also gains g . context, over its first `context_size` numbers.
    As x_k lies on a line, no vector is built for a pair.
    It starts out as a `FixedFusion` does. Scores that start with equal weights are on one scale, and share v,
    so that a says how much each counts.
    """

    def __init__(self, first_weights: Sequence[float], size: int, context_size: int) -> None:
        super().__init__()
        output = normalize(torch.randn(size), dim=0)
        lines = torch.randn(2, 2, size) / size**0.5
        lines -= (lines @ output).unsqueeze(2) * output
        directions = lines[0] + 2 * torch.tensor(first_weights).unsqueeze(1) * output
        self.directions = nn.Parameter(directions[: len(set(first_weights))].clone())
        self.origins = nn.Parameter(lines[1].clone())
        self.hidden = nn.Linear(size, size)
        self.query = nn.Parameter(torch.zeros(size))
        self.context_weights = nn.Parameter(torch.zeros(context_size))
        self.output = nn.Parameter(output)

    def forward(self, scores: Sequence[Tensor], context: Tensor) -> Tensor:
        slopes, offsets = self.directions.expand(2, -1) @ self.output, self.origins @ self.output
        first, second = (slopes[k] * scores[k] + offsets[k] for k in range(2))
        return first + (second - first) * self.second_share(scores, context)

    def second_share(self, scores: Sequence[Tensor], context: Tensor) -> Tensor:
        slopes, offsets = self.directions.expand(2, -1) @ self.hidden.weight.T, self.hidden(self.origins)
        first, second = (_relu_sum(scores[k], slopes[k], offsets[k], self.query) for k in range(2))
        of_context = context[..., : len(self.context_weights)] @ self.context_weights
        return torch.sigmoid(second - first + of_context)

    def penalty(self) -> Tensor:
        """|h|^2. Left free, h bends the weights to the noise of the few rows that fit a fusion."""
        return self.query.square().sum()

    def as_lines(self) -> dict[str, Tensor]:
        directions = self.directions.expand(2, -1)
        units = zip(directions @ self.hidden.weight.T, self.hidden(self.origins), strict=True)
        knots, pieces = zip(*(_linear_pieces(*own, self.query) for own in units), strict=True)
        return {
            "scales": directions @ self.output,
            "origins": self.origins @ self.output,
            "knots": torch.stack(knots),
            "pieces": torch.stack(pieces),
            "of_context": self.context_weights,
        }


def _relu_sum(values: Tensor, slopes: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
    """sum_j weights_j relu(slopes_j value + offsets_j), by looking up the linear piece that a value is on."""
    knots, pieces = _linear_pieces(slopes, offsets, weights)
    piece = _pieces_of(values.detach().contiguous().flatten(), knots)
    slope, offset = (row.index_select(0, piece).view_as(values) for row in pieces)
    return torch.addcmul(offset, slope, values)


def _linear_pieces(slopes: Tensor, offsets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The knots of that sum, and the slopes and the offsets of its pieces."""
    knots, order = (-offsets / slopes).detach().nan_to_num().sort()
    falling = slopes.signbit()
    units = torch.stack([slopes, offsets]) * weights
    # Left of all knots the falling units are on. At its knot, a unit switches.
    switches = torch.where(falling, -units, units)[:, order]
    return knots, (units * falling).sum(dim=1, keepdim=True) + pad(switches.cumsum(dim=1), (1, 0))


def _pieces_of(values: Tensor, knots: Tensor) -> Tensor:
    """`torch.bucketize`. On a CPU, most of many values are looked up in a grid, which is faster."""
    if len(values) < 8 * _CELLS or values.device.type != "cpu":
        return torch.bucketize(values, knots)
    lowest, highest = values.aminmax()
    if not 0 < (width := float(highest - lowest) / _CELLS) < torch.inf:
        return torch.bucketize(values, knots)
    edges = torch.bucketize(lowest + width * torch.arange(-1, _CELLS + 3), knots, out_int32=True)
    # A cell is unsure if it or a neighbour holds a knot, since rounding may miss a cell by one.
    of_cells = edges[1:-2].masked_fill(edges[:-3] != edges[3:], -1)
    pieces = of_cells.index_select(0, (values - lowest).div_(width).int())
    unsure = torch.from_numpy(np.flatnonzero(pieces.numpy() < 0))
    return pieces.index_copy_(0, unsure, torch.bucketize(values[unsure], knots, out_int32=True))
