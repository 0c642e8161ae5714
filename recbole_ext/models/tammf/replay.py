"""Experience replay for latent vectors."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from recbole_ext.layers.averaging import assign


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

    @property
    def held(self) -> Tensor:
        return self.snapshots[: int(self.stored)]

    def draw(self, tables: Sequence[Tensor]) -> Sequence[Tensor]:
        """A snapshot of these tables, drawn at random. The pool must not be empty."""
        return _parts_of(self.held[int(torch.randint(len(self.held), ()))], tables)

    @torch.no_grad()
    def replay(self, tables: Sequence[Tensor], weight: float) -> None:
        """Move the tables `weight` of the way to a snapshot drawn at random, if there is one."""
        if len(self.held):
            for table, past in zip(tables, self.draw(tables), strict=True):
                table.lerp_(past, weight)

    def put_mean(self, tables: Sequence[Tensor]) -> None:
        assign(tables, _parts_of(self.held.mean(dim=0), tables))

    def put_latest(self, tables: Sequence[Tensor]) -> None:
        assign(tables, _parts_of(self.snapshots[(int(self.stored) - 1) % len(self.snapshots)], tables))


def _parts_of(snapshot: Tensor, tables: Sequence[Tensor]) -> Sequence[Tensor]:
    return snapshot.split([len(table) for table in tables])
