"""Which task a run's settings ask for."""

from typing import Any

from recbole.utils import ModelType

TEMPORAL = "rating-temporal"
COLD_ITEM = "cold-item"
COLD_USER = "cold-user"
RATING = ("rating", TEMPORAL, COLD_ITEM, COLD_USER)

# The number of negatives that a target is ranked against. None stands for every unseen item.
NEXT_ITEM = {"next-item": None, "next-item-100": 100}


def splits_ratings(config: Any) -> bool:
    return config["protocol"] in RATING


def reads_ratings(config: Any) -> bool:
    return splits_ratings(config) or hasattr(config.model_class, "predict_ratings")


def ranks_next_item(config: Any) -> bool:
    return config["protocol"] in NEXT_ITEM


def is_sequential(config: Any) -> bool:
    return bool(config["MODEL_TYPE"] == ModelType.SEQUENTIAL)
