"""The base of a user's own protocol."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext import shipped
from recbole_ext.data.datasets.rating import RatingDataset
from recbole_ext.data.rows import ROW_NUMBER, take
from recbole_ext.errors import SettingError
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
        rows = pd.DataFrame(
            {
                field: dataset.id2token(field, column.numpy())
                if field in dataset.field2id_token and not column.is_floating_point()
                else column.numpy()
                for field, column in dataset.inter_feat.interaction.items()
                if column.dim() == 1 and field != ROW_NUMBER
            }
        )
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
        for label in labels[(numbers < 0) & pd.notna(labels)][:1]:
            raise SettingError(f"{type(self).__name__}.split gave {label!r}. {remedy}")
        return torch.from_numpy(numbers)

    def check_parts(self, train: RatingDataset, valid: RatingDataset, test: RatingDataset) -> None:
        if not self.by_time or not train.has_times:
            return
        first, second, third = (
            pd.Series(part.inter_feat[part.time_field].numpy()).groupby(
                part.inter_feat[part.uid_field].numpy()
            )
            for part in (train, valid, test)
        )
        for earlier, later in ((first, second), (first, third), (second, third)):
            gaps = later.min() - earlier.max()
            for user in gaps.index[gaps < 0][:1]:
                raise SettingError(
                    f"{type(self).__name__} has by_time, but the parts of the user "
                    f"{str(train.id2token(train.uid_field, user))!r} overlap in time. "
                    "Correct split, or set by_time to False."
                )
