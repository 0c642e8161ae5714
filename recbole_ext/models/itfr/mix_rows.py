"""The training rows that ITFR keeps from its branches, to learn how much each of its parts should count."""

from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_ext.data.datasets.history import HistoryDataset
from recbole_ext.lists.blend import Signal, Trial
from recbole_ext.lists.holdout import MOST_USERS
from recbole_ext.models.item_links import Histories, ItemLinks
from recbole_ext.models.serving import listed
from recbole_ext.run_settings import excludes_seen

_LARGEST_SHARE = 0.02
_SHORTEST_HISTORY = 3


class MixRows:
    """The latest training event of some users. The links can spare more of them, as they are solved again."""

    def __init__(self, dataset: HistoryDataset) -> None:
        config, items = dataset.config, dataset.events[dataset.iid_field]
        counts = torch.bincount(dataset.training_events()[dataset.uid_field], minlength=dataset.user_num)
        able = (counts >= _SHORTEST_HISTORY).nonzero().squeeze(1)
        able = able[torch.randperm(len(able), generator=torch.Generator().manual_seed(config["seed"]))]
        self.ends_for_links = dataset.starts[:-1] + counts
        self.ends_for_links[able[: 2 * MOST_USERS]] -= 1
        users = able[: min(MOST_USERS, int(_LARGEST_SHARE * len(dataset)))]
        self.counts = np.bincount(users.numpy(), minlength=dataset.user_num)
        if not len(users):
            return
        ends, shape = self.ends_for_links[users], (len(users), dataset.item_num)
        lengths = ends - dataset.starts[users]
        self.rows = listed(dataset, users, ends, lengths.clamp(max=dataset.max_item_list_len))
        seen = Histories(items, ends, lengths * excludes_seen(config)).events().matrix(shape)
        targets = sparse.csr_array((np.ones(len(users)), (np.arange(len(users)), items[ends].numpy())), shape)
        trained = np.bincount(dataset.training_events()[dataset.iid_field].numpy(), minlength=shape[1]) > 0
        self.trial = Trial(seen, targets, trained)

    def best_shares(
        self, heads: list[tuple[Tensor, Tensor]], links: list[ItemLinks], past: Histories, first: list[float]
    ) -> Tensor | None:
        """A head is its states for these rows and its item vectors. None if a score is not finite."""

        def of_head(states: Tensor, table: Tensor, some: slice) -> np.ndarray:
            return (states[some] @ table.T).cpu().numpy()

        def of_links(each: ItemLinks, some: slice) -> np.ndarray:
            return each.as_logits(each.relevance(past.take(some))).numpy()

        signals: list[Signal] = [partial(of_head, *head) for head in heads]
        values = self.trial.narrow(signals + [partial(of_links, each) for each in links])
        return torch.from_numpy(self.trial.likeliest(values, first)) if values.isfinite().all() else None
