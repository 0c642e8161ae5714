"""Samplers for RecBole's general models. RecBole's own stop any model once a user has every item."""

from collections.abc import Sequence
from logging import getLogger
from types import SimpleNamespace
from typing import Any

import numpy as np

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.sampler import Sampler
from recbole.utils import ModelType


class TrainingSampler(Sampler):
    """Knows the training rows alone."""

    def get_used_ids(self) -> dict[str, np.ndarray]:
        (train,) = self.datasets
        used = _items_by_user([train])
        drawable = len(self.prob) if self.distribution == "popularity" else self.item_num - 1
        complete = [own for own in used if len(own) == drawable]
        for own in complete:
            # Or the draw would never end.
            own.clear()
        if complete and train.config["MODEL_TYPE"] != ModelType.TRADITIONAL:
            getLogger().warning(
                f"Users who have every item in their training rows: {len(complete):,}. If the model trains "
                "on negatives, theirs are drawn from all items. user_inter_num_interval can leave them out."
            )
        return {"train": used}


def training_sampler(config: Config, train: Dataset) -> TrainingSampler | None:
    drawing = config["train_neg_sample_args"]
    if drawing["distribution"] == "none":
        return None
    return TrainingSampler("train", train, drawing["distribution"], drawing["alpha"]).set_phase("train")


def full_ranking_samplers(config: Config, parts: Sequence[Dataset]) -> tuple[Any, ...]:
    """For RecBole's own loaders. Those that rank all items draw nothing, and read only `used_ids`."""
    valid, test = (SimpleNamespace(used_ids=_items_by_user(parts[:count])) for count in (2, 3))
    return training_sampler(config, parts[0]), valid, test


def _items_by_user(parts: Sequence[Dataset]) -> np.ndarray:
    used: Any = np.array([set() for _ in range(parts[0].user_num)])
    for part in parts:
        users, items = (part.inter_feat[field].tolist() for field in (part.uid_field, part.iid_field))
        for user, item in zip(users, items, strict=True):
            used[user].add(item)
    return used
