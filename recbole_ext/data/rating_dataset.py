"""RecBole's data set, with ratings and times kept as the file has them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from recbole_ext.data import atomic
from recbole_ext.data.fingerprint import check_same_data, data_identity
from recbole_ext.errors import DataError, suggest

from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

# Rows that have this column come after the validation rows, and may use them as history.
AFTER_VALIDATION = "after_validation"

_SECONDS_IN = {"d": 86_400.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


@dataclass(frozen=True)
class RatingScale:
    """The range of the training ratings."""

    lowest: float
    highest: float

    def clip(self, ratings: torch.Tensor) -> torch.Tensor:
        return ratings.clamp(self.lowest, self.highest)

    def to_unit(self, ratings: torch.Tensor) -> torch.Tensor:
        return (self.clip(ratings) - self.lowest) / (self.highest - self.lowest or 1.0)

    def from_unit(self, shares: torch.Tensor) -> torch.Tensor:
        return self.lowest + shares * (self.highest - self.lowest)


class RatingDataset(Dataset):
    """After `build`, each part has the training rows' `scale` and `seconds_per_tick`.

    The label is the rating scaled to 0..1, for RecBole's models, which end in a sigmoid. If the split is
    by time, the training part's `later_history` holds the validation rows.
    """

    scale: RatingScale
    seconds_per_tick: float
    later_history: Interaction | None = None
    earlier_parts: tuple[Interaction, ...] = ()

    @property
    def rating_field(self) -> str:
        return str(self.config["RATING_FIELD"])

    @property
    def has_times(self) -> bool:
        return self.time_field in self.inter_feat

    @property
    def is_split_by_time(self) -> bool:
        return bool(self.config["eval_args"]["order"] == "TO")

    def join(self, df: Interaction) -> Interaction:
        """Rows that are made up to be scored, as by `full_sort_topk`, get this part's history too."""
        if AFTER_VALIDATION in self.inter_feat and AFTER_VALIDATION not in df:
            df[AFTER_VALIDATION] = torch.ones(len(df), dtype=torch.bool)
        return super().join(df)

    def read_table(self, path: str, usecols: list[str], **pandas_options: Any) -> pd.DataFrame:
        """Takes the place of RecBole's call of `pandas.read_csv`."""
        required = {self.uid_field, self.iid_field, self.rating_field, self.time_field}
        return atomic.read_table(Path(path), self.config, usecols, required)

    def _load_feat(self, filepath: str, source: Any) -> pd.DataFrame | None:
        columns, _ = self._get_load_and_unload_col(source)
        if source != FeatureSource.INTERACTION and columns != set():
            fields = atomic.read_header(Path(filepath), self.config)
            for field in sorted((columns or set()) - fields.keys()):
                raise DataError(
                    f"{filepath} has no field {field!r}, which load_col names. {suggest(field, fields)}"
                )
        return super()._load_feat(filepath, source)

    def _normalize(self) -> None:
        exact = self.inter_feat.filter([self.rating_field, self.time_field]).copy()
        super()._normalize()
        self.inter_feat[exact.columns] = exact

    def _dataframe_to_interaction(self, data: pd.DataFrame) -> Interaction:
        interaction = super()._dataframe_to_interaction(data)
        if self.time_field in data:
            # In RecBole's float32, today's times are 128 seconds apart.
            interaction[self.time_field] = torch.tensor(data[self.time_field].to_numpy("float64"))
        return interaction

    def shuffle(self) -> None:
        """The order that RecBole draws straight after seeding, whatever has been drawn since."""
        generator = torch.Generator().manual_seed(self.config["seed"])
        self.inter_feat: Interaction = take(self.inter_feat, torch.randperm(len(self), generator=generator))

    def build(self) -> list["RatingDataset"]:
        parts = super().build()
        if len(parts) != 3:
            raise DataError("benchmark_filename must name three files: for training, validation and testing.")
        train, valid, test = parts
        if not len(train) or not len(test):
            raise DataError(
                f"The split of {self.dataset_name} has {len(train)} training rows and {len(test)} test rows. "
                "It needs more ratings, or other eval_args."
            )
        self.config.data_identity = data_identity(parts)
        check_same_data(self.config, self.config.data_identity)
        ratings = train.inter_feat[self.rating_field]
        scale = RatingScale(ratings.min().item(), ratings.max().item())
        seconds_per_tick = train._seconds_per_tick()
        self.set_field_property(self.label_field, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)
        for part in (self, *parts):
            part.scale, part.seconds_per_tick = scale, seconds_per_tick
            part.inter_feat[self.label_field] = scale.to_unit(part.inter_feat[self.rating_field])
        if self.is_split_by_time and len(valid):
            train.later_history = valid.inter_feat
            test.inter_feat[AFTER_VALIDATION] = torch.ones(len(test), dtype=torch.bool)
        valid.earlier_parts = (train.inter_feat,)
        test.earlier_parts = (train.inter_feat, valid.inter_feat)
        self._warn_of_repeats(train, test)
        return [train, valid, test]

    def _seconds_per_tick(self) -> float:
        unit = self.config["time_unit"]
        if unit == "auto":
            # 1e11 is the year 1973 in milliseconds, and the year 5138 in seconds.
            typical = self.inter_feat[self.time_field].abs().median() if self.has_times else 0
            unit = ("s", "ms", "us", "ns")[sum(bool(typical >= limit) for limit in (1e11, 1e14, 1e17))]
            if unit != "s":
                self.logger.info(f"{self.time_field} is read in {unit}. Set time_unit if that is wrong.")
        return _SECONDS_IN[unit]

    def _warn_of_repeats(self, train: Dataset, test: Dataset) -> None:
        train_pairs, test_pairs = (
            part.inter_feat[self.uid_field] * self.item_num + part.inter_feat[self.iid_field]
            for part in (train, test)
        )
        if repeats := int(torch.isin(test_pairs, train_pairs).sum()):
            self.logger.warning(
                f"Test rows whose user and item are also in a training row: {repeats}. "
                "Set rm_dup_inter to first or last to keep one row for each pair."
            )


def take(rows: Interaction, index: torch.Tensor | slice) -> Interaction:
    """`rows[index]`, without RecBole's slow detour through a Python list."""
    return Interaction({field: column[index] for field, column in rows.interaction.items()})
