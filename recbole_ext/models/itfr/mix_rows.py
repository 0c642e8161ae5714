"""The training rows that ITFR keeps from its branches, to learn how much each of its parts should count."""

import numpy as np
import torch
from scipy import sparse

from recbole_ext.data.datasets.history import HistoryDataset
from recbole_ext.lists.blend import Trial
from recbole_ext.lists.holdout import MOST_USERS
from recbole_ext.models.item_links import Histories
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
