"""A softmax loss for queries that each have several items to find."""

import torch
from torch import Tensor, nn

from recbole_ext.layers.picks import Pasts

LARGEST_FULL_SOFTMAX = 5000
_DRAWS = 2048


class ListLoss(nn.Module):
    """Only items with a training row compete. Among many, a batch shares its targets and some draws.

    Each of a query's n targets weighs n^-evenness, so that heavy users do not decide everything.
    """

    shares: Tensor
    trained: Tensor

    def __init__(self, item_counts: Tensor, evenness: float) -> None:
        super().__init__()
        self.evenness = evenness
        self.register_buffer("shares", item_counts / item_counts.sum(), persistent=False)
        self.register_buffer("trained", item_counts.nonzero().squeeze(1), persistent=False)

    def candidates(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Sorted items, and what to add to their logits so that their sum estimates that of all items."""
        trained = self.trained
        if len(trained) <= LARGEST_FULL_SOFTMAX:
            return trained, self.shares.new_zeros(len(trained))
        drawn = trained[torch.randint(len(trained), (_DRAWS,), device=trained.device)]
        items = torch.cat([targets, drawn]).unique()
        expected = len(targets) * self.shares[items] + _DRAWS / len(trained)
        return items, -(-torch.expm1(-expected)).log()

    def forward(self, logits: Tensor, items: Tensor, targets: Pasts, seen: Pasts | None) -> Tensor:
        """`logits` is [query, place in `items`]. The `seen` items are left out, unless they are targets."""
        wanted = targets.owners, torch.searchsorted(items, targets.items)
        if seen is not None:
            places = torch.searchsorted(items, seen.items).clamp(max=len(items) - 1)
            is_listed, is_out = items[places] == seen.items, torch.zeros_like(logits, dtype=torch.bool)
            is_out[seen.owners[is_listed], places[is_listed]] = True
            is_out[wanted] = False
            logits = logits.masked_fill(is_out, torch.finfo(logits.dtype).min)
        weights = targets.weights * targets.owners.bincount()[targets.owners].float() ** -self.evenness
        return -(logits.log_softmax(dim=1)[wanted] * weights).sum() / weights.sum().clamp(min=1e-6)
