"""What users picked, in the order of time, and sums of vectors over it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from recbole_ext.common.ragged import firsts_of, spans


class Pasts(NamedTuple):
    """Some events of each of `users`, end to end. `owners` is sorted, and has places in `users`."""

    users: Tensor
    owners: Tensor
    items: Tensor
    rating_z: Tensor
    seconds: Tensor
    # How much each event counts as history, and as a target.
    strengths: Tensor
    weights: Tensor

    def where(self, is_kept: Tensor) -> "Pasts":
        return Pasts(self.users, *(column[is_kept] for column in self[1:]))

    def latest_places(self) -> Tensor:
        """For each event, the place of its owner's last."""
        return self.owners.bincount().cumsum(0)[self.owners] - 1


class Picks(nn.Module):
    """All users' events. Those at one time keep the order that they are given in."""

    counts: Tensor
    firsts: Tensor
    items: Tensor
    rating_z: Tensor
    seconds: Tensor
    strengths: Tensor
    weights: Tensor

    def __init__(
        self, users: Tensor, items: Tensor, rating_z: Tensor, seconds: Tensor, count: int, *meaning: Tensor
    ) -> None:
        """`meaning` is the events' `strengths` and `weights`, if they are not all 1."""
        super().__init__()
        order = seconds.argsort(stable=True)
        order, counts = order[users[order].argsort(stable=True)], users.bincount(minlength=count)
        buffers = {"counts": counts, "firsts": firsts_of(counts)}
        buffers |= {"items": items[order], "rating_z": rating_z[order], "seconds": seconds[order]}
        strengths, weights = meaning or torch.ones(2, len(order))
        buffers |= {"strengths": strengths[order], "weights": weights[order]}
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)

    def of(self, users: Tensor, longest: int | None = None) -> Pasts:
        """Each user's latest events."""
        ends = self.counts[users]
        return self.between(users, 0 * ends if longest is None else (ends - longest).clamp(min=0), ends)

    def between(self, users: Tensor, starts: Tensor, ends: Tensor) -> Pasts:
        """`starts` and `ends` count within each user's events."""
        owners, places = spans(self.firsts[users] + starts, ends - starts)
        columns = self.items, self.rating_z, self.seconds, self.strengths, self.weights
        return Pasts(users, owners, *(column[places] for column in columns))


def weighted_sums(table: Tensor, owners: Tensor, rows: Tensor, weights: Tensor, count: int) -> Tensor:
    """For each of `count` owners, the weighted sum of its `rows` of the table. `owners` is sorted."""
    if not len(rows):
        return table.new_zeros(count, table.shape[1])
    firsts = firsts_of(owners.bincount(minlength=count))
    return embedding_bag(
        rows, table.contiguous(), firsts, mode="sum", per_sample_weights=weights.to(table.dtype).contiguous()
    )


def damped_softmax(logits: Tensor, owners: Tensor, count: int, damping: Tensor | float) -> Tensor:
    """e^l / (sum e^l)^damping within each owner. A damping below 1 lets a longer list say more."""
    weights = logits.clamp(-30, 30).exp()
    totals = weights.new_zeros(count, *weights.shape[1:]).index_add(0, owners, weights)
    return weights * torch.pow(totals + 1e-3, -damping).index_select(0, owners)
