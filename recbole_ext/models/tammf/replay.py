"""Experience replay for latent vectors."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class ReplayPool(nn.Module):
    """The last `capacity` snapshots of some tables. They are buffers, so checkpoints hold them."""

    snapshots: Tensor
    stored: Tensor

    def __init__(self, tables: Sequence[Tensor], capacity: int) -> None:
        super().__init__()
        self.register_buffer("snapshots", torch.zeros(capacity, *torch.cat(list(tables)).shape))
        self.register_buffer("stored", torch.tensor(0))

    @torch.no_grad()
    def store(self, tables: Sequence[Tensor]) -> None:
        self.snapshots[int(self.stored) % len(self.snapshots)] = torch.cat(list(tables))
        self.stored += 1

    @torch.no_grad()
    def replay(self, tables: Sequence[Tensor], weight: float) -> None:
        """Move the tables `weight` of the way to a snapshot drawn at random, if there is one."""
        if held := min(int(self.stored), len(self.snapshots)):
            snapshot = self.snapshots[int(torch.randint(held, ()))]
            for table, past in zip(tables, snapshot.split([len(table) for table in tables]), strict=True):
                table.lerp_(past, weight)
