"""Finds a user's (or an item's) ratings nearest to a moment."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Neighbours(NamedTuple):
    """One row for each query. Where `present` is false, the other values mean nothing."""

    ids: Tensor
    ratings: Tensor
    seconds_away: Tensor
    present: Tensor


class Timeline(nn.Module):
    """Ratings sorted by owner, time and other id. For a user's timeline the others are items.

    Ratings at the same time are nearer the nearer they stand in that order, so that different targets get
    different neighbours even when no row has a time.
    """

    others: Tensor
    ratings: Tensor
    seconds: Tensor
    starts: Tensor
    moments: Tensor
    moment_keys: Tensor
    row_keys: Tensor

    def __init__(
        self, owners: Tensor, others: Tensor, ratings: Tensor, seconds: Tensor, sizes: tuple[int, int]
    ) -> None:
        super().__init__()
        owner_count, self.other_count = sizes
        moments, moment_ranks = seconds.unique(return_inverse=True)
        moment_keys = owners * (len(moments) + 1) + moment_ranks
        order = others.argsort(stable=True)
        order = order[moment_keys[order].argsort(stable=True)]
        moment_keys = moment_keys[order]
        buffers = {
            "others": others[order],
            "ratings": ratings[order],
            "seconds": seconds[order],
            "starts": torch.searchsorted(owners[order], torch.arange(owner_count + 1)),
            "moments": moments,
            # Two sorted keys, because owner, time and other id together could overflow one.
            "moment_keys": moment_keys,
            "row_keys": torch.searchsorted(moment_keys, moment_keys) * self.other_count + others[order],
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)

    def latest(self, owners: Tensor) -> Tensor:
        """The time of each owner's last rating, or of anyone's if the owner has none."""
        first, end = self.starts[owners], self.starts[owners + 1]
        return torch.where(end > first, self.seconds[end - 1], self.moments[-1])

    def nearest(
        self, owners: Tensor, others: Tensor, seconds: Tensor, count: int, past_only: bool
    ) -> Neighbours:
        """Up to `count` of each owner's ratings. A rating of the queried pair is never among them."""
        before, after = (bound.unsqueeze(1) for bound in self._locate(owners, others, seconds))
        first, end = self.starts[owners].unsqueeze(1), self.starts[owners + 1].unsqueeze(1)
        now = seconds.unsqueeze(1)
        steps = torch.arange(count, device=owners.device)

        # The k-th row on the left is taken if it beats the row on the right that it would displace.
        left, right = before - 1 - steps, after + count - 1 - steps
        left_gap, right_gap = now - _at(self.seconds, left), _at(self.seconds, right) - now
        no_right = (right >= end) | (right_gap > 0) if past_only else right >= end
        nearer = torch.where(left_gap == right_gap, 2 * steps < count, left_gap < right_gap)
        from_left = ((left >= first) & (no_right | nearer)).sum(dim=1, keepdim=True)

        rows = torch.where(steps < from_left, left, after + steps - from_left)
        ids, away = _at(self.others, rows), (_at(self.seconds, rows) - now).float()
        present = (rows < end) & (ids != others.unsqueeze(1))
        return Neighbours(ids, _at(self.ratings, rows), away, present & (away <= 0) if past_only else present)

    def _locate(self, owners: Tensor, others: Tensor, seconds: Tensor) -> tuple[Tensor, Tensor]:
        """Where the rows equal to each query begin and end."""
        rank = torch.searchsorted(self.moments, seconds.contiguous())
        key = owners * (len(self.moments) + 1) + rank
        group = torch.searchsorted(self.moment_keys, key)
        in_group = (_at(self.moment_keys, group) == key) & (_at(self.seconds, group) == seconds)
        row_key = group * self.other_count + others
        before = torch.searchsorted(self.row_keys, row_key)
        after = torch.searchsorted(self.row_keys, row_key, right=True)
        return torch.where(in_group, before, group), torch.where(in_group, after, group)


def _at(values: Tensor, index: Tensor) -> Tensor:
    return values.take(index.clamp(0, len(values) - 1))
