"""Lists of items, padded with the item 0, and their lengthening by what neighbours have."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_ext.common.ragged import firsts_of
from recbole_ext.layers.rating_graph import Pair

_USERS_AT_ONCE = 1024


def latest(users: Tensor, values: Tensor, user_count: int, length: int) -> Tensor:
    """Each user's last `length` values, in the order given, and then zeros."""
    users, order = users.sort(stable=True)
    counts = torch.bincount(users, minlength=user_count)
    first_kept = firsts_of(counts) + (counts - length).clamp(min=0)
    places = torch.arange(len(users), device=users.device) - first_kept[users]
    kept = places >= 0
    return values.new_zeros(user_count, length).index_put_((users[kept], places[kept]), values[order][kept])


def enhance(lists: Tensor, users: Tensor, neighbours: Tensor, rated: Pair | Tensor) -> Tensor:
    """Fill the lists of `users` with their neighbours' items that they have not `rated` themselves.

    The item that most neighbours have comes first, and in a tie the lower number. -1 is no neighbour.
    """
    filled = lists.cpu().numpy().copy()
    lengths = np.count_nonzero(filled, axis=1)
    raters, items = (ids.cpu().numpy() for ids in rated)
    has = sparse.csr_array((np.ones(len(items)), (raters, items)), (len(lists), items.max() + 1)).sign()
    for start in range(0, len(users), _USERS_AT_ONCE):
        some, near = (part[start : start + _USERS_AT_ONCE].cpu().numpy() for part in (users, neighbours))
        asker = np.nonzero(near >= 0)[0]
        asks = sparse.csr_array((np.ones(len(asker)), (asker, near[near >= 0])), (len(some), len(lists)))
        counts = asks @ has
        row, item, count = sparse.find(counts - counts * has[some])
        order = np.lexsort((item, -count, row))
        row, item = row[order], item[order]
        place = lengths[some[row]] + np.arange(len(row)) - np.searchsorted(row, row)
        fits = place < filled.shape[1]
        filled[some[row[fits]], place[fits]] = item[fits]
    return torch.from_numpy(filled).to(lists.device)
