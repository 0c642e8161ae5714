"""Training batches in which every position of a window predicts the next item."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from recbole_ext.data.datasets.history import HistoryDataset

from recbole.config import Config
from recbole.data.interaction import Interaction

# For each position of a window, the item that follows it. 0 where there is nothing to predict.
TARGETS = "next_item_list"
# The times of those items.
TARGET_TIMES = "next_time_list"
# Their weights in the loss, if those differ.
TARGET_WEIGHTS = "next_weight_list"

_AUTO_STEPS = 128
_AUTO_FEWEST, _AUTO_MOST = 64, 2048


def targets_per_batch(config: Config, dataset: HistoryDataset) -> int:
    size = config["train_batch_size"]
    if size == "auto":
        return min(max(len(dataset) // _AUTO_STEPS, _AUTO_FEWEST), _AUTO_MOST)
    return int(size)


class WindowLoader:
    """An epoch has each training row once as a target. `train_batch_size` counts targets, as in RecBole."""

    is_sequential = True

    def __init__(self, config: Config, dataset: HistoryDataset, sampler: Any, shuffle: bool = False) -> None:
        self.config = config
        self.dataset = self._dataset = dataset
        self.shuffle = shuffle
        self._starts, self._counts = dataset.sequences()
        self._targets = dataset.copy(dataset.inter_feat)
        self._targets.events, self._weights = dataset.targets(), dataset.target_weights()
        # How many targets lie before each event.
        self._passed = np.append(0, (self._targets.events[dataset.iid_field].numpy() > 0).cumsum())
        self.set_epoch(0)

    @property
    def batch_size(self) -> int:
        return targets_per_batch(self.config, self.dataset)

    def set_epoch(self, epoch: int) -> None:
        """An epoch's batches depend on its number and the seed alone."""
        self._epoch = epoch
        random = np.random.default_rng([self.config["seed"], epoch if self.shuffle else 0])
        self._firsts, self._lengths = self._cut(random)
        self._batches = self._group(random)

    def _cut(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Long histories are cut anew each epoch, so that no target is always short of context."""
        width, counts = self.dataset.max_item_list_len, self._counts
        shift = np.where(counts > width, random.integers(width, size=len(counts)), 0)
        pieces = -(-(counts + shift) // width)
        user = np.repeat(np.arange(len(counts)), pieces)
        begin = (np.arange(len(user)) - (pieces.cumsum() - pieces)[user]) * width - shift[user]
        begin, end = np.maximum(begin, 0), np.minimum(begin + width, counts[user])
        firsts, lengths = self._starts[user] + begin, end - begin
        has_targets = self._targets_in(firsts, lengths) > 0
        return firsts[has_targets], lengths[has_targets]

    def _targets_in(self, firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return self._passed[firsts + lengths + 1] - self._passed[firsts + 1]

    def _group(self, random: np.random.Generator) -> list[np.ndarray]:
        """Windows of like length share a batch, so that little of it is padding."""
        order = np.lexsort((random.random(len(self._lengths)), self._lengths))
        if self.config["batch_windows"]:
            batch = np.arange(len(order)) // self.config["batch_windows"]
        else:
            batch = (self._targets_in(self._firsts, self._lengths)[order].cumsum() - 1) // self.batch_size
        batches = np.split(order, np.flatnonzero(np.diff(batch)) + 1)
        return [batches[number] for number in random.permutation(len(batches))]

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Interaction]:
        for windows in self._batches:
            yield self._batch(windows)
        self.set_epoch(self._epoch + 1)

    def _batch(self, windows: np.ndarray) -> Interaction:
        firsts, lengths = torch.from_numpy(self._firsts[windows]), torch.from_numpy(self._lengths[windows])
        dataset, width = self.dataset, int(lengths.max())
        batch = dataset.lists(firsts, lengths, width, [dataset.iid_field, dataset.time_field])
        following = self._targets.lists(firsts + 1, lengths, width, [dataset.iid_field])
        batch[TARGETS] = following[dataset.iid_field + self.config["LIST_SUFFIX"]]
        times = dataset.lists(firsts + 1, lengths, width, [dataset.time_field])
        batch[TARGET_TIMES] = times[dataset.time_field + self.config["LIST_SUFFIX"]]
        if self._weights is not None:
            places = (firsts.unsqueeze(1) + 1 + torch.arange(width)).clamp(max=len(self._weights) - 1)
            batch[TARGET_WEIGHTS] = self._weights[places]
        batch[dataset.uid_field] = dataset.events[dataset.uid_field][firsts]
        batch[dataset.item_list_length_field] = lengths
        return batch
