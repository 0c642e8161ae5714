"""RecBole's sequential data set, from files of events that are already split."""

from typing import Any

import numpy as np

from recbole_ext.common.errors import DataError

from recbole.data.dataset import Dataset, SequentialDataset
from recbole.utils import FeatureSource, FeatureType

_PART = "file_number"


class PresplitSequences(SequentialDataset):
    """RecBole expects a padded history in each row. Here a row's history is its user's earlier events."""

    inter_feat: Any

    def _get_load_and_unload_col(self, source: Any) -> tuple[set[str] | None, set[str] | None]:
        load, unload = super()._get_load_and_unload_col(source)
        return (load | {self.time_field} if load and source == FeatureSource.INTERACTION else load), unload

    def _benchmark_presets(self) -> None:
        rows = self.inter_feat
        rows[_PART] = np.repeat(np.arange(len(self.file_size_list)), self.file_size_list)
        self.set_field_property(_PART, FeatureType.TOKEN, FeatureSource.INTERACTION, 1)
        if self.time_field not in rows:
            rows[self.time_field] = np.arange(len(rows), dtype=float)
            self.set_field_property(self.time_field, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)
        # RecBole's own sort is stable, but of 32-bit times.
        self.inter_feat = rows = rows.sort_values([self.time_field, _PART], kind="stable", ignore_index=True)
        if users := rows[self.uid_field][rows.groupby(self.uid_field)[_PART].diff() < 0].tolist():
            user = str(self.id2token(self.uid_field, users[0]))
            raise DataError(
                f"In the files of benchmark_filename, the user {user!r} "
                "has an event before one of an earlier file, so histories would give held-out items away. "
                "Split the files by time, or join them into one and use --protocol=next-item."
            )

    def _change_feat_format(self) -> None:
        Dataset._change_feat_format(self)
        self.data_augmentation()

    def build(self) -> list[Any]:
        self._change_feat_format()
        part, names = self.inter_feat[_PART], (_PART, _PART + self.config["LIST_SUFFIX"])
        for field in names:
            self._del_col(self.inter_feat, field)
        self._drop_unused_col()
        return [self.copy(self.inter_feat[part == number]) for number in range(len(self.file_size_list))]
