"""Histories as rows of counts, for the models that read no order."""

import numpy as np
from scipy import sparse

from recbole_ext.runtime.forms.base import Shared
from recbole_ext.runtime.histories import History


def stored_picks(shared: Shared, users: np.ndarray) -> sparse.csr_array:
    """[user, item]: how many stored events each user has with each item."""
    log = shared.log
    items = log.events.items[log.places(users)[1]]
    return _counted(items, log.starts[users + 1] - log.starts[users], shared.item_count)


def picks_in(shared: Shared, history: History) -> sparse.csr_array:
    return _counted(history.items, np.array([len(history.items)]), shared.item_count)


def _counted(items: np.ndarray, lengths: np.ndarray, item_count: int) -> sparse.csr_array:
    # SciPy sorts the items in place, so it gets a copy.
    parts = (
        np.ones(len(items), np.float32),
        items.astype(np.int32),
        np.r_[0, lengths.cumsum()].astype(np.int32),
    )
    picks = sparse.csr_array(parts, (len(lengths), item_count))
    picks.sum_duplicates()
    return picks
