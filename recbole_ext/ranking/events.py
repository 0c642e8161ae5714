"""Who picked what, as NumPy arrays."""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class Events(NamedTuple):
    """Sorted by user, and then by time. `rating_z` is the standardised rating, or 0 where there is none."""

    users: np.ndarray
    items: np.ndarray
    rating_z: np.ndarray
    seconds: np.ndarray

    def take(self, index: np.ndarray | slice) -> "Events":
        return Events(*(column[index] for column in self))

    def in_order(self) -> "Events":
        return self.take(np.lexsort((self.seconds, self.users)))

    def of_users(self, users: np.ndarray) -> "Events":
        """The events of these users, who are numbered by their place in `users`."""
        firsts, ends = (self.users.searchsorted(users, side) for side in ("left", "right"))
        owners, places = spans(firsts, ends - firsts)
        return self.take(places)._replace(users=owners)

    def later_events(self) -> np.ndarray:
        """For each event, how many of its user's come after it."""
        return np.bincount(self.users).cumsum()[self.users] - 1 - np.arange(len(self.users))

    def matrix(self, shape: tuple[int, int], weights: np.ndarray | None = None) -> sparse.csr_array:
        """Users by items. A pair with several events has the sum of their weights, or with no weights 1."""
        values = np.ones(len(self.users), np.float32) if weights is None else weights.astype(np.float32)
        matrix = sparse.csr_array((values, (self.users, self.items)), shape)
        matrix.eliminate_zeros()
        return matrix.sign() if weights is None else matrix


class Histories(NamedTuple):
    """The `events` of some `users`, who are numbered there by their place in `users`.

    If there is a source domain, `source` has a row of its items for each of them.
    """

    events: Events
    users: np.ndarray
    item_count: int
    source: sparse.csr_array | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), self.item_count

    def take(self, places: np.ndarray) -> "Histories":
        source = None if self.source is None else self.source[places]
        return Histories(self.events.of_users(places), self.users[places], self.item_count, source)


def spans(firsts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a span's number and a place in it, for spans of `counts` places from `firsts` on."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (firsts - counts.cumsum() + counts)[owners]
