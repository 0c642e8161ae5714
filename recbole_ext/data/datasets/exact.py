"""What the plugin's data sets share: a strict reader, exact times, and a split that checkpoints know."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from recbole_ext.common.errors import DataError, suggest
from recbole_ext.common.ragged import spans
from recbole_ext.common.time_units import DAY, TICKS_A_SECOND, guess_unit
from recbole_ext.data.datasets.cleaned import CleanedDataset
from recbole_ext.data.datasets.fingerprint import check_same_data, data_identity
from recbole_ext.data.datasets.meaning import AMOUNT, KIND
from recbole_ext.data.datasets.rows import take
from recbole_ext.data.files import atomic
from recbole_ext.data.rating_scale import RatingScale

from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType


class ExactDataset(CleanedDataset):
    """After `build`, each part has the training rows' `seconds_per_tick`, and the `scale` of any ratings."""

    seconds_per_tick: float
    scale: RatingScale
    # The items of the rows of all parts.
    all_items: torch.Tensor
    # Which part this is, in RecBole's words, and the items of the training rows.
    phase = "test"
    trained_items: torch.Tensor
    # If not, a rating model has been given a rating of 1 for each row.
    has_ratings = True
    trains_on_every_row = False

    @property
    def exact_fields(self) -> list[str]:
        """These may not be blank, and are never normalised."""
        return [self.rating_field, self.time_field] if self.reads_ratings else [self.time_field]

    @property
    def has_times(self) -> bool:
        return self.time_field in self.inter_feat

    @property
    def keeps_file_order(self) -> bool:
        return bool(self.config["protocol"]) and self.is_split_by_time

    def set_ratings(self, ratings: Any) -> None:
        self.inter_feat[self.rating_field] = ratings
        self.set_field_property(self.rating_field, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)

    def _supply_ratings(self) -> None:
        if self.reads_ratings and self.rating_field not in self.inter_feat:
            self.set_ratings(1.0)
            self.has_ratings = False

    def _load_feat(self, filepath: str, source: Any) -> pd.DataFrame | None:
        columns, _ = self._get_load_and_unload_col(source)
        if source != FeatureSource.INTERACTION and columns != set() and self.config["protocol"]:
            fields = atomic.read_header(Path(filepath), self.config)
            for field in sorted((columns or set()) - fields.keys()):
                raise DataError(
                    f"{filepath} has no field {field!r}, which load_col names. {suggest(field, fields)}"
                )
        return super()._load_feat(filepath, source)

    def _remove_duplication(self) -> None:
        super()._remove_duplication()
        if self.keeps_file_order:
            # RecBole has sorted by time, which leaves ties in any order.
            self.inter_feat = self.inter_feat.sort_index()

    def _fill_nan(self) -> None:
        """A rating that the run does not use may be blank. RecBole would make it the mean."""
        ratings = self.inter_feat.filter([self.rating_field]).select_dtypes("float").copy()
        super()._fill_nan()
        self.inter_feat[ratings.columns] = ratings

    def _normalize(self) -> None:
        # A blend compares the ratings of later events with these.
        kept = {*self.exact_fields, KIND, AMOUNT}
        kept |= {self.rating_field} if self.protocol.has_blend(self.config) else set()
        exact = self.inter_feat.filter(list(kept)).copy()
        super()._normalize()
        self.inter_feat[exact.columns] = exact

    def _dataframe_to_interaction(self, data: pd.DataFrame) -> Interaction:
        interaction = super()._dataframe_to_interaction(data)
        if self.time_field in data:
            # In RecBole's float32, today's times are 128 seconds apart.
            interaction[self.time_field] = torch.tensor(data[self.time_field].to_numpy("float64"))
        return interaction

    def split_by_ratio(self, ratios: list[float], group_by: str | None = None) -> list[Any]:
        shares = [ratio / sum(ratios) for ratio in ratios]
        return self._split_groups(group_by, lambda count: self._calcu_split_ids(count, shares))

    def leave_one_out(self, group_by: str, leave_one_mode: str) -> list[Any]:
        if leave_one_mode != "valid_and_test":
            return super().leave_one_out(group_by, leave_one_mode)
        return self._split_groups(group_by, lambda count: [max(count - 2, 1), max(count - 1, 1)])

    def _split_groups(self, field: str | None, cuts_of: Callable[[int], Sequence[int]]) -> list[Any]:
        """RecBole's parts in RecBole's order, without its loop over the rows."""
        ids = np.zeros(len(self), int) if field is None else self.inter_feat[field].numpy()
        groups = torch.from_numpy(pd.factorize(ids)[0])
        order, counts = groups.argsort(stable=True), groups.bincount(minlength=1)
        sizes, size_of_group = counts.unique(return_inverse=True)
        cuts = torch.tensor([list(cuts_of(size)) for size in sizes.tolist()])[size_of_group]
        group, place = spans(torch.zeros_like(counts), counts)
        part = (place.unsqueeze(1) >= cuts[group]).sum(dim=1)
        self._drop_unused_col()
        numbers = range(cuts.shape[1] + 1)
        return [self.copy(take(self.inter_feat, order[part == number])) for number in numbers]

    def _accept_split(self, parts: Sequence["ExactDataset"]) -> None:
        train, _, test = parts
        if not len(train) or not (len(test) or self.trains_on_every_row):
            raise DataError(
                f"The split of {self.dataset_name} has {len(train)} training rows and {len(test)} test rows. "
                "It needs more interactions, or other eval_args."
            )
        self.config.data_identity = data_identity(parts)
        check_same_data(self.config, self.config.data_identity)
        seconds_per_tick = train.tick_in_seconds()
        for part in (self, *parts):
            part.seconds_per_tick = seconds_per_tick
        for part, phase in zip(parts, ("train", "valid", "test"), strict=True):
            part.phase, part.trained_items = (
                phase,
                getattr(train, "split_rows", train.inter_feat)[self.iid_field],
            )
        if self.reads_ratings:
            ratings = getattr(train, "split_rows", train.inter_feat)[self.rating_field]
            for part in (self, *parts):
                part.scale = RatingScale(ratings.min().item(), ratings.max().item())

    def tick_in_seconds(self) -> float:
        unit = self.config["time_unit"]
        if unit == "auto":
            unit = guess_unit(self.inter_feat[self.time_field].abs().median() if self.has_times else 0)
            if unit != "s":
                self.logger.info(f"{self.time_field} is read in {unit}. Set time_unit if that is wrong.")
        return float(DAY) if unit == "d" else 1 / TICKS_A_SECOND[unit]
