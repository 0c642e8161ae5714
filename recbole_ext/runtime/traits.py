"""What the runtime must know of a model, beside its scores."""

from typing import Any, NamedTuple

import numpy as np


class Traits(NamedTuple):
    label: str
    # The settings of the target domain, and of the source if a newcomer's history is of that.
    config: dict[str, Any]
    source_config: dict[str, Any] | None
    row_fields: list[str]
    # Whether its `score` is a rating, and whether its `relevance` is then another number.
    gives_ratings: bool
    has_lists: bool
    # Whether an event needs a rating, and whether one that it has is read.
    needs_ratings: bool
    reads_ratings: bool
    reads_baskets: bool
    reads_unwanted_events: bool
    takes_new_users: bool
    scores_by_description: bool
    # How it keeps a user's events: with the training rows first, and by times of 32 bits.
    keeps_training_first: bool
    has_rounded_times: bool
    has_weak_lists: bool


class Marks(NamedTuple):
    """The first three go by the number of a user or an item."""

    unscored_users: np.ndarray
    unscored_items: np.ndarray
    # The items whose vectors were never trained are like no others.
    untrained_vectors: np.ndarray
    # The keys of the returns that the model has applied, and of their purchases.
    settled: np.ndarray
