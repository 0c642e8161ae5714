"""One ranking for each held-out event, from all of its user's events before it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_ext.common.errors import DataError
from recbole_ext.common.settings import EACH_EVENT
from recbole_ext.data.datasets.history import EVENT
from recbole_ext.data.datasets.rows import take
from recbole_ext.data.loaders.held_out import HeldOutLoader, ItemsByUser
from recbole_ext.data.loaders.ranking import RankingLoader

from recbole.config import Config
from recbole.data.interaction import Interaction

# Only this loader's rows have it: how many events their user has had by then.
EVENTS_SO_FAR = "events_so_far"


class EachEventLoader(HeldOutLoader):
    """The lines of one basket are not before each other. An event with none before it is not ranked."""

    def __init__(self, config: Config, dataset: Any, sampler: Any, shuffle: bool = False) -> None:
        rows = dataset.relevant(dataset.inter_feat)
        rows = take(rows, rows[dataset.uid_field].argsort(stable=True))
        rows[EVENT] = _basket_starts(dataset, rows)
        rows[EVENTS_SO_FAR] = rows[EVENT] - dataset.starts[rows[dataset.uid_field]]
        rows[dataset.item_list_length_field] = rows[EVENTS_SO_FAR].clamp(max=dataset.max_item_list_len)
        rows = take(rows, rows[EVENTS_SO_FAR] > 0)
        if len(dataset) and not len(rows):
            raise DataError(
                f"No {dataset.phase} event of {dataset.dataset_name} comes after another of its user's, so "
                "nothing can be ranked. Check the users and the times, or move valid_from and test_from."
            )
        self._items = rows[dataset.iid_field].clone()
        self._targets = ItemsByUser(dataset, [rows])
        RankingLoader.__init__(self, config, dataset, dataset.copy(self.without_targets(dataset, rows)))

    def earlier_items(self, rows: Interaction) -> tuple[Tensor, Tensor]:
        return self._dataset.earlier_items(rows)

    def targets(self, index: Tensor, rows: Interaction) -> tuple[Tensor, Tensor]:
        return torch.arange(len(index)), self._items[index]

    def negatives_for(self, user: int) -> int:
        return self.sampling.negatives


def ranking_loader(config: Config) -> type[HeldOutLoader]:
    return EachEventLoader if config["targets"] == EACH_EVENT else HeldOutLoader


def _basket_starts(dataset: Any, rows: Interaction) -> Tensor:
    """The events are sorted by user and time."""
    times = np.unique(dataset.events[dataset.time_field].numpy())
    of_events, of_rows = (
        each[dataset.uid_field].numpy() * len(times) + times.searchsorted(each[dataset.time_field].numpy())
        for each in (dataset.events, rows)
    )
    return torch.from_numpy(of_events.searchsorted(of_rows))
