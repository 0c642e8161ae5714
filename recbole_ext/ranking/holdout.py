"""The training rows that are kept from the signals while their settings and weights are chosen."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_ext.ranking.blend import Batch, Candidates
from recbole_ext.ranking.events import Events, Histories
from recbole_ext.ranking.goal import Goal

# A few settings need no more users than this.
MOST_USERS = 2000
_SHARE = 0.12
_FEWEST_RETURNING = 50
_CELLS_AT_ONCE = 2**21

# From histories to scores, as [user, item].
Score = Callable[[Histories], np.ndarray]


class Holdout(NamedTuple):
    """Some users' `targets`, to be found among the `allowed` items. With `excludes_seen`, less their own."""

    histories: Histories
    targets: sparse.csr_array
    allowed: np.ndarray
    excludes_seen: bool = False

    def candidates(self, signals: Sequence[Score]) -> Candidates:
        return Candidates(self._batches(signals))

    def gains(self, signal: Score) -> Tensor:
        """Each user's NDCG under one signal."""
        candidates = self.candidates([signal])
        return candidates.gains(candidates.values[0])

    def blocks(self) -> Iterator[tuple[Histories, np.ndarray, np.ndarray]]:
        """A few users at a time: their histories, the items that are no candidates, and their targets."""
        users, items = self.histories.shape
        step = max(1, _CELLS_AT_ONCE // items)
        for start in range(0, users, step):
            histories = self.histories.take(places := np.arange(start, min(start + step, users)))
            excluded = np.tile(~self.allowed, (len(places), 1))
            if self.excludes_seen:
                excluded[histories.events.users, histories.events.items] = True
            yield histories, excluded, self.targets[places].toarray() > 0

    def _batches(self, signals: Sequence[Score]) -> Iterator[Batch]:
        for histories, excluded, is_target in self.blocks():
            scores = [torch.from_numpy(signal(histories)) for signal in signals]
            yield scores, torch.from_numpy(excluded), torch.from_numpy(is_target)


def hold_out(goal: Goal) -> tuple[Events, Holdout] | None:
    """The events that are kept, and the others as the test part has them. None if there are too few."""
    events = goal.events
    held = _latest_of_all(events) if goal.by_date else None
    if held is None:
        held = _of_each_user(events, goal)
    kept = events.take(~held)
    targets = events.take(held & goal.is_wanted(events) & np.isin(events.users, kept.users))
    if not len(targets.users):
        return None
    users = some_users(targets, goal)
    histories = Histories(kept.of_users(users), users, goal.shape[1])
    wanted = targets.of_users(users).matrix(histories.shape)
    return kept, Holdout(histories, wanted, goal.is_known, not goal.has_repeats)


def some_users(events: Events, goal: Goal) -> np.ndarray:
    return np.sort(goal.random.permutation(np.unique(events.users))[:MOST_USERS])


def _of_each_user(events: Events, goal: Goal) -> np.ndarray:
    """Some events of some users: the latest, or any. Each user keeps one."""
    counts, later = np.bincount(events.users), events.later_events()
    is_chosen = np.isin(events.users, goal.random.permutation(np.flatnonzero(counts > 1))[: 2 * MOST_USERS])
    if not goal.by_time:
        later[np.lexsort((goal.random.random(len(later)), events.users))] = later.copy()
    share = 0 if goal.is_of_next_item else _SHARE
    return is_chosen & (later < (share * counts[events.users]).clip(min=1).astype(int))


def _latest_of_all(events: Events) -> np.ndarray | None:
    """None if too few of their users have an earlier event.

    A user's own latest events mostly go on with a visit. After a date, users come back for another.
    """
    held = events.seconds >= np.quantile(events.seconds, 1 - _SHARE)
    return held if len(np.intersect1d(events.users[held], events.users[~held])) >= _FEWEST_RETURNING else None
