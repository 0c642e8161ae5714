"""The training rows that AM_LST keeps from its branches while it fits the fusion."""

import torch
from torch import Tensor

from recbole_ext.common.ragged import spans
from recbole_ext.common.settings import excludes_seen
from recbole_ext.data.datasets.history import EVENT, HistoryDataset
from recbole_ext.data.datasets.rows import take

from recbole.config import Config
from recbole.data.interaction import Interaction

# A fusion has few degrees of freedom, so more users than this would only cost time.
_MOST_USERS = 4000
_SHORTEST_HISTORY = 3


def held_out_share(config: Config) -> float:
    """The length of a user's test part, as a share of the history before it. 0 for one event."""
    # With no protocol, each row is predicted from all the events before it.
    split = config["eval_args"]["split"] if config["protocol"] else {}
    train, valid, test = split.get("RS", (1, 0, 0))
    return min(test / (train + valid), 0.5)


def hides_seen(config: Config) -> bool:
    """RecBole's own evaluation leaves seen items in, so there a model must learn to rank them low."""
    return bool(config["protocol"]) and excludes_seen(config)


class FusionRows:
    """The latest training events of some users. Like test rows, they lie past the end of their history."""

    def __init__(self, dataset: HistoryDataset) -> None:
        counts = torch.bincount(dataset.training_events()[dataset.uid_field], minlength=dataset.user_num)
        able = (counts >= _SHORTEST_HISTORY).nonzero().squeeze(1)
        order = torch.randperm(len(able), generator=torch.Generator().manual_seed(dataset.config["seed"]))
        self.users = able[order[:_MOST_USERS]]
        self.counts = (counts[self.users] * held_out_share(dataset.config)).long().clamp(min=1)
        self.firsts, self._weights = dataset.starts[:-1], dataset.target_weights()
        # For every user, where the training events end, with these rows and without them.
        self.training_ends = self.firsts + counts
        self.ends = self.training_ends.index_add(0, self.users, -self.counts)

    def rows_before(self, dataset: HistoryDataset, ends: Tensor) -> HistoryDataset:
        return dataset.copy(take(dataset.events, spans(self.firsts, ends - self.firsts)[1]))

    def rows(self, dataset: HistoryDataset) -> Interaction:
        user, places = spans(self.ends[self.users], self.counts)
        rows = take(dataset.events, places)
        rows[EVENT] = self.ends[self.users][user]
        return rows

    def ranking_loss(self, dataset: HistoryDataset, chosen: Tensor, scores: Tensor) -> Tensor:
        """The softmax loss of these rows among unseen items, by user. `chosen` are places in `users`."""
        users, counts = self.users[chosen], self.counts[chosen]
        firsts, ends = self.firsts[users], self.ends[users]
        seen, targets = (
            (row, dataset.events[dataset.iid_field][places])
            for row, places in (spans(firsts, ends - firsts), spans(ends, counts))
        )
        excluded = torch.zeros(scores.shape, dtype=torch.bool)
        excluded[seen], excluded[:, 0], excluded[targets] = hides_seen(dataset.config), True, False
        shares = scores.masked_fill(excluded.to(scores.device), -torch.inf).log_softmax(dim=1)
        weights = 1 / counts[targets[0]]
        if self._weights is not None:
            weights = weights * self._weights[spans(ends, counts)[1]]
        return -(shares[targets] * weights.to(scores.device)).sum() / len(chosen)
