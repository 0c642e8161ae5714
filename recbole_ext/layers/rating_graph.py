"""Who rated what, as sums over each user's items and each item's users."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from recbole_ext.common.ragged import firsts_of

USER, ITEM = SIDES = (0, 1)

# One tensor for the users and one for the items, indexed by USER and ITEM.
Pair = tuple[Tensor, Tensor]


class _Lists(nn.Module):
    others: Tensor
    starts: Tensor
    counts: Tensor

    def __init__(self, owners: Tensor, others: Tensor, owner_count: int) -> None:
        super().__init__()
        counts = torch.bincount(owners, minlength=owner_count)
        self.register_buffer("others", others[owners.argsort(stable=True)], persistent=False)
        self.register_buffer("starts", firsts_of(counts), persistent=False)
        self.register_buffer("counts", counts.float().unsqueeze(1), persistent=False)

    def total(self, table: Tensor) -> Tensor:
        return functional.embedding_bag(self.others, table.detach().contiguous(), self.starts, mode="sum")


class _Total(torch.autograd.Function):
    """The gradient of one side's sums is the other side's sums, which is far cheaper than PyTorch's own."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, lists: _Lists, reverse: _Lists) -> Tensor:
        ctx.reverse = reverse
        return lists.total(table)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.reverse.total(gradient), None, None


class RatingGraph(nn.Module):
    def __init__(self, ids: Pair, sizes: tuple[int, int]) -> None:
        super().__init__()
        self.row_count = len(ids[USER])
        self.users = _Lists(ids[USER], ids[ITEM], sizes[USER])
        self.items = _Lists(ids[ITEM], ids[USER], sizes[ITEM])

    def _lists(self, side: int) -> _Lists:
        return self.items if side == ITEM else self.users

    def counts(self, side: int) -> Tensor:
        """The number of ratings of each user or item, as a column."""
        return self._lists(side).counts

    def total(self, side: int, table: Tensor) -> Tensor:
        """For each user (or item), the sum of `table`'s rows over its items (or users)."""
        return _Total.apply(table, self._lists(side), self._lists(1 - side))
