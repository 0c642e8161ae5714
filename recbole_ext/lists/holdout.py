"""Training rows that are kept from the links while their settings are chosen."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from recbole_ext.lists.blend import Trial
from recbole_ext.lists.events import Events

SHARE = 0.12
# A few settings need no more users than this.
MOST_USERS = 2000
_FEWEST_RETURNING = 50


class Holdout(NamedTuple):
    """`history` has the kept events of the users in `trial`, who are numbered by their place there."""

    history: Events
    trial: Trial

    @property
    def shape(self) -> tuple[int, int]:
        return self.trial.seen.shape


def held_events(
    events: Events, by_time: bool, random: np.random.Generator, share: float = SHARE
) -> np.ndarray:
    """Some events of some users, as the test part has them: the latest, or any. Each user keeps one."""
    counts = np.bincount(events.users)
    able = np.flatnonzero(counts > 1)
    is_chosen = np.isin(events.users, random.permutation(able)[: 2 * MOST_USERS])
    if by_time:
        later = events.later_events()
    else:
        later = np.empty_like(events.users)
        later[np.lexsort((random.random(len(later)), events.users))] = events.later_events()
    return is_chosen & (later < (share * counts[events.users]).clip(min=1).astype(int))


def held_by_date(events: Events) -> np.ndarray | None:
    """The latest events of all, or None if too few of their users have an earlier one.

    A user's own latest events mostly go on with a visit. After a date, users come back for another.
    """
    held = events.seconds >= np.quantile(events.seconds, 1 - SHARE)
    return held if len(np.intersect1d(events.users[held], events.users[~held])) >= _FEWEST_RETURNING else None


def holdout(
    kept: Events, targets: Events, allowed: np.ndarray, random: np.random.Generator, has_repeats: bool = False
) -> Holdout:
    users = np.sort(random.permutation(np.unique(targets.users))[:MOST_USERS])
    history, shape = kept.of_users(users), (len(users), len(allowed))
    seen = sparse.csr_array(shape, dtype=np.float32) if has_repeats else history.matrix(shape)
    return Holdout(history, Trial(seen, targets.of_users(users).matrix(shape), allowed))
