"""Session-parallel mini-batches: each lane follows one user's whole history, a few steps a batch."""

from collections.abc import Iterator
from heapq import heapreplace
from math import ceil
from typing import Any

import numpy as np
import torch

from recbole_ext.common.ragged import spans
from recbole_ext.data.datasets.history import EVENT, HistoryDataset
from recbole_ext.data.loaders.window import targets_per_batch

from recbole.config import Config
from recbole.data.interaction import Interaction

# A batch has a row for each busy lane. It reads STEPS events from EVENT on, and each predicts a later one.
LANE, STEPS = "lane", "lane_steps"


def batches_a_stretch(longest_history: int | None, width: int) -> int:
    return ceil((longest_history or 2**40) / width)


class LaneLoader:
    """A lane that finishes a user takes the next one in the next batch."""

    is_sequential = True

    def __init__(self, config: Config, dataset: HistoryDataset, sampler: Any, shuffle: bool = False) -> None:
        self.config = config
        self.dataset = self._dataset = dataset
        self.shuffle = shuffle
        self.batch_size = targets_per_batch(config, dataset)
        users = dataset.inter_feat[dataset.uid_field]
        self.schedule(torch.bincount(users, minlength=dataset.user_num))

    def schedule(self, steps_by_user: torch.Tensor) -> None:
        """Deal out each user's first so many events, in a new order."""
        users = steps_by_user.nonzero().squeeze(1)
        steps, width = steps_by_user[users], int(self.config["bptt_steps"])
        pieces = (steps + width - 1) // width
        self._batches: list[Interaction] = []
        if not len(users):
            return
        lanes = max(1, round(self.batch_size * int(pieces.sum()) / int(steps.sum())))
        # A very long history is dealt out in stretches, or the epoch would wait for its one lane.
        most = batches_a_stretch(self.config["longest_history"], width)
        owner, number = spans(torch.zeros_like(pieces), (pieces + most - 1) // most)
        lengths = (pieces[owner] - number * most).clamp(max=most)
        lane, first_batch = _assign(lengths, lanes, self.shuffle)
        stretch, place = spans(torch.zeros_like(lengths), lengths)
        owner, piece = owner[stretch], number[stretch] * most + place
        columns = {
            self.dataset.uid_field: users[owner],
            LANE: lane[stretch],
            EVENT: self.dataset.starts[users[owner]] + piece * width,
            STEPS: (steps[owner] - piece * width).clamp(max=width),
        }
        batch = first_batch[stretch] + place
        for index in batch.argsort(stable=True).split(torch.bincount(batch).tolist()):
            self._batches.append(Interaction({field: column[index] for field, column in columns.items()}))

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Interaction]:
        return iter(self._batches)


def _assign(pieces: torch.Tensor, lanes: int, shuffle: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Each stretch's lane and first batch."""
    # A long history starts early enough not to have the end of the epoch to itself.
    slack = (pieces.sum() / lanes - pieces).clamp(min=0)
    order = (slack * torch.rand(len(pieces))).argsort(stable=True) if shuffle else torch.arange(len(pieces))
    free = [(0, lane) for lane in range(min(lanes, len(pieces)))]
    places = np.empty((len(pieces), 2), dtype=np.int64)
    for user, count in zip(order.tolist(), pieces[order].tolist(), strict=True):
        batch, lane = free[0]
        places[user] = lane, batch
        heapreplace(free, (batch + count, lane))
    return torch.from_numpy(places[:, 0]), torch.from_numpy(places[:, 1])
