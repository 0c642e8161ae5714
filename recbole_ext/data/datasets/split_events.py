"""Histories from files of events that are already split, in the rows that RecBole's own models get."""

from typing import Any

import numpy as np

from recbole_ext.data.datasets.next_item import NextItemDataset
from recbole_ext.data.datasets.presplit import FILE_NUMBER, sort_across_files
from recbole_ext.data.datasets.rows import take
from recbole_ext.data.datasets.stock_order import ORDER
from recbole_ext.data.files.listed import may_read

from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType


class SplitHistories(NextItemDataset):
    """Each event belongs to a file, and a row to that of its target. Missing times become steps."""

    def _cut(self) -> list[Any]:
        self._change_feat_format()
        self._drop_unused_col()
        files = self.inter_feat[FILE_NUMBER]
        return [self.copy(take(self.inter_feat, files == number)) for number in range(3)]

    def _count_steps(self) -> None:
        """For rows that are in their users' order."""
        self.inter_feat[self.time_field] = self.inter_feat.groupby(self.uid_field).cumcount().astype(float)
        self.set_field_property(self.time_field, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)

    def training_events(self) -> Interaction:
        return take(self.events, self.events[FILE_NUMBER] == 0)


class SplitEvents(SplitHistories):
    """A row's history is its user's earlier events, as in `PresplitSequences`."""

    def _get_load_and_unload_col(self, source: Any) -> tuple[set[str] | None, set[str] | None]:
        """The times order the rows of any sequential model, also if it may not read them."""
        load, unload = super()._get_load_and_unload_col(source)
        return (load | {self.time_field} if load and source == FeatureSource.INTERACTION else load), unload

    def _benchmark_presets(self) -> None:
        has_times = self.has_times and may_read(self.config, "inter", self.time_field)
        sort_across_files(self)
        self.inter_feat[ORDER] = np.zeros(len(self.inter_feat))
        self.set_field_property(ORDER, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)
        if not has_times:
            self._count_steps()
