"""From a padded list of vectors [user, position, d] to one vector a user. An empty list gives zeros."""

import torch
from torch import Tensor, nn


class MeanEncoder(nn.Module):
    def forward(self, vectors: Tensor, present: Tensor) -> Tensor:
        return (vectors * present.unsqueeze(2)).sum(dim=1) / present.sum(dim=1, keepdim=True).clamp(min=1)

    def weights(self, vectors: Tensor, present: Tensor) -> Tensor:
        """How much attention each position gets."""
        return present / present.sum(dim=1, keepdim=True).clamp(min=1)


class AttentionEncoder(nn.Module):
    """PTUPCDR's:  T = sum_j softmax_j(h . relu(W z_j + b)) z_j."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1, bias=False))

    def forward(self, vectors: Tensor, present: Tensor) -> Tensor:
        return (self.weights(vectors, present).unsqueeze(2) * vectors).sum(dim=1)

    def weights(self, vectors: Tensor, present: Tensor) -> Tensor:
        scores = self.score(vectors).masked_fill(_padding(present).unsqueeze(2), -torch.inf)
        return scores.softmax(dim=1).squeeze(2) * present


class MultiHeadEncoder(MeanEncoder):
    """NMACDR's:  Y = LayerNorm(MultiHead(Z) + Z),  T = mean(LayerNorm(FFN(Y) + Z))."""

    def __init__(self, size: int, heads: int, inner_size: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(size, heads, bias=False, batch_first=True)
        self.feed_forward = nn.Sequential(nn.Linear(size, inner_size), nn.ReLU(), nn.Linear(inner_size, size))
        self.first_norm, self.second_norm = nn.LayerNorm(size), nn.LayerNorm(size)

    def forward(self, vectors: Tensor, present: Tensor) -> Tensor:
        attended, _ = self.attention(vectors, vectors, vectors, _padding(present), need_weights=False)
        mixed = self.first_norm(attended + vectors)
        return super().forward(self.second_norm(self.feed_forward(mixed) + vectors), present)

    def weights(self, vectors: Tensor, present: Tensor) -> Tensor:
        """The mean over the heads and the queries."""
        return super().forward(self.attention(vectors, vectors, vectors, _padding(present))[1], present)


def _padding(present: Tensor) -> Tensor:
    """A softmax over nothing would be NaN, so an empty list keeps its padding."""
    return ~present & present.any(dim=1, keepdim=True)
