"""What a ranker is fitted to, and what its lists are for."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from recbole_ext.common.settings import PERIOD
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
    has_times: bool = False
    # After a cut by date: what a list should find, and the test period's share of the events up to its end.
    targets: str = PERIOD
    period_share: float = 0.12
    # Whether the blend is learnt at several earlier cuts.
    learns_at_cuts: bool = False
    # By the number of an event's kind: whether a list should find it, and how much it counts.
    target_kinds: np.ndarray | None = None
    kind_weights: np.ndarray | None = None
    learns_kind_weights: bool = False
    # Whether a list may hold the user's own items.
    has_repeats: bool = False
    # The curves to start from. With none, nothing fades.
    curves: list[Curve] = field(default_factory=list)
    learns_curve: bool = True
    may_use_trees: bool = True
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
    def has_features(self) -> bool:
        return self.features is not None and self.features[np.flatnonzero(self.is_known)].nnz > 0

    @property
    def fades(self) -> bool:
        """After a random split, a target is as likely to follow an old event as the latest."""
        return self.by_time and bool(self.curves)

    def is_wanted(self, events: Events) -> np.ndarray:
        is_wanted = (events.rating_z >= self.least_rating_z) & (events.strengths(self.kind_weights) > 0)
        if self.target_kinds is None or events.kinds is None:
            return is_wanted
        return is_wanted & self.target_kinds[events.kinds]

    def wanted_matrix(self, events: Events) -> sparse.csr_array:
        return events.take(self.is_wanted(events)).matrix(self.shape)
