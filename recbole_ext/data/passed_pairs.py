"""The pairs of a user and an item that only count as seen, as a saved model keeps them."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b

import numpy as np

from recbole_ext.common.arrays import spans

USERS, ITEMS = "passed.user", "passed.item"
# The keys of the returns that the model has applied, and of their purchases.
SETTLED = "passed.returns"


class PassedOver:
    """Users are kept as hashes of their ids, since the model need not know them."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        nothing = np.zeros(0, np.int64)
        self._users, self._items = arrays.get(USERS, nothing), arrays.get(ITEMS, nothing)

    def of(self, users: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """Places among `users`, and the item of each."""
        if not len(self._users):
            return self._users, self._items
        hashes = hashes_of(users)
        first, end = self._users.searchsorted(hashes), self._users.searchsorted(hashes, "right")
        owners, places = spans(first, end - first)
        return owners, self._items[places]


def hashes_of(ids: Iterable[str]) -> np.ndarray:
    digests = (blake2b(str(each).encode(errors="replace"), digest_size=8).digest() for each in ids)
    return np.frombuffer(b"".join(digests), "<i8")
