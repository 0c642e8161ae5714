"""The base of a user's own protocol."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.common import shipped
from recbole_ext.common.errors import SettingError
from recbole_ext.data.datasets.rating import RatingDataset
from recbole_ext.data.datasets.rows import ROW_NUMBER, take
from recbole_ext.protocols.held_out import HeldOut

from recbole.config import Config

_PARTS = ("train", "valid", "test")


class Protocol(HeldOut):
    """Extend this class to split the data in your own way.

    A subclass sets `name` and defines `split`. Under it, rating models report RMSE and MAE, and every model
    can rank the items that a user has not seen.

    Attributes:
        name (str): The value of the setting `protocol` that chooses this split.
        by_time (bool): Set it to True if each user's parts follow each other in time. Sequential models can
            then run too.
        defaults: Settings, as in a property file.

    Example:
        ```python
        class RandomHalves(recbole_ext.Protocol):
            name = "random-halves"

            def split(self, rows, config):
                random = np.random.default_rng(config["seed"])
                return random.choice(["train", "valid", "test"], len(rows), p=[0.5, 0.25, 0.25])
        ```
    """

    defaults: ClassVar[dict[str, Any]] = {}
    needs_ratings = False
    has_own_split = True

    def split(self, rows: pd.DataFrame, config: Config) -> Sequence[str | None]:
        """Assign each row to a part of the split. A subclass must define this method.

        Args:
            rows: The interactions in the order of their file, with its field names and ids.
            config: The run's settings. Draw anything random from `config["seed"]`.

        Returns:
            `"train"`, `"valid"` or `"test"` for each row, or None to leave the row out.
        """
        raise NotImplementedError

    def properties(self) -> dict[str, Any]:
        order = {"eval_args": {"order": "TO" if self.by_time else "RO"}}
        own = (vars(base).get("defaults", {}) for base in reversed(type(self).__mro__))
        return shipped.merge(shipped.read("protocol", "rating-temporal"), order, *own)

    def masks(self, dataset: RatingDataset) -> list[Tensor]:
        columns = {}
        for field, column in dataset.inter_feat.interaction.items():
            if column.dim() == 1 and field != ROW_NUMBER:
                is_token = field in dataset.field2id_token and not column.is_floating_point()
                columns[field] = dataset.id2token(field, column.numpy()) if is_token else column.numpy()
        rows = pd.DataFrame(columns)
        parts = self._part_numbers(self.split(rows, dataset.config), len(rows))
        dataset.inter_feat = take(dataset.inter_feat, parts >= 0)
        return [parts[parts >= 0] == number for number in range(len(_PARTS))]

    def _part_numbers(self, given: Any, count: int) -> Tensor:
        if isinstance(given, pd.Series) and given.index.sort_values().equals(pd.RangeIndex(count)):
            # It may come from a sorted copy of the rows.
            given = given.sort_index()
        remedy = "Return 'train', 'valid', 'test' or None for each row."
        if (labels := np.asarray(given, dtype=object)).shape != (count,):
            raise SettingError(f"{type(self).__name__}.split gave no list of {count:,} values. {remedy}")
        numbers = pd.Index(_PARTS).get_indexer(labels)
        if len(wrong := labels[(numbers < 0) & pd.notna(labels)]):
            raise SettingError(f"{type(self).__name__}.split gave {wrong[0]!r}. {remedy}")
        return torch.from_numpy(numbers)

    def check_parts(self, train: RatingDataset, valid: RatingDataset, test: RatingDataset) -> None:
        if not self.by_time or not train.has_times:
            return
        user, time = train.uid_field, train.time_field
        parts = (train.inter_feat, valid.inter_feat, test.inter_feat)
        times = [pd.Series(rows[time].numpy()).groupby(rows[user].numpy()) for rows in parts]
        for earlier, later in combinations(times, 2):
            gaps = later.min() - earlier.max()
            if len(users := gaps.index[gaps < 0]):
                raise SettingError(
                    f"{type(self).__name__} has by_time, but the parts of the user "
                    f"{str(train.id2token(user, users[0]))!r} overlap in time. "
                    "Correct split, or set by_time to False."
                )
