"""What a ranker is fitted to, and what its lists are for."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from recbole_ext.ranking.events import Events
from recbole_ext.ranking.fading import Curve


@dataclass
class Goal:
    """`events` are all training events. A list should find the like of those that reach `least_rating_z`."""

    events: Events
    shape: tuple[int, int]
    seed: int
    least_rating_z: float = -np.inf
    # How the test rows were held out: after each user's others, after one moment for all, or one at a time.
    by_time: bool = False
    by_date: bool = False
    is_of_next_item: bool = False
    # Whether a list may hold the user's own items.
    has_repeats: bool = False
    # The curves to start from. With none, nothing fades.
    curves: list[Curve] = field(default_factory=list)
    learns_curve: bool = True
    ridge_strength: float | None = None
    # Whether to link items by their users.
    links_by_users: bool = True
    # A row of unit length for each item: its words and its labels.
    features: sparse.csr_array | None = None
    # Each user's items in a source domain, and how their neighbours there are found.
    source: sparse.csr_array | None = None
    neighbours: int = 200
    neighbour_search: str = "auto"
    attends_to_neighbours: bool = True

    @cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @cached_property
    def is_known(self) -> np.ndarray:
        """For each item, whether it has a training event."""
        return np.bincount(self.events.items, minlength=self.shape[1]) > 0

    @property
    def fades(self) -> bool:
        """After a random split, a target is as likely to follow an old event as the latest."""
        return self.by_time and bool(self.curves)

    def is_wanted(self, events: Events) -> np.ndarray:
        return events.rating_z >= self.least_rating_z

    def wanted_matrix(self, events: Events) -> sparse.csr_array:
        return events.take(self.is_wanted(events)).matrix(self.shape)
