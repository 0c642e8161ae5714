"""Which task a run's settings ask for."""

from typing import Any

RATING = ("rating", "rating-temporal")

# The number of negatives that a target is ranked against. None stands for every unseen item.
NEXT_ITEM = {"next-item": None, "next-item-100": 100}


def scores_ratings(config: Any) -> bool:
    return config["protocol"] in RATING


def ranks_next_item(config: Any) -> bool:
    return config["protocol"] in NEXT_ITEM


def uses_histories(config: Any) -> bool:
    """Training on all positions needs the history store, with or without a protocol."""
    return ranks_next_item(config) or bool(config["all_positions"])
