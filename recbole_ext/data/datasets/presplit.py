"""RecBole's sequential data set, from files of events that are already split."""

from typing import Any

import numpy as np

from recbole_ext.common.errors import DataError

from recbole.data.dataset import Dataset, SequentialDataset
from recbole.utils import FeatureSource, FeatureType

FILE_NUMBER = "file_number"


def sort_across_files(dataset: Any) -> None:
    """Number each row's file, and sort by time. With no times, the order of the files stands for them."""
    rows = dataset.inter_feat
    rows[FILE_NUMBER] = np.repeat(np.arange(len(dataset.file_size_list)), dataset.file_size_list)
    dataset.set_field_property(FILE_NUMBER, FeatureType.TOKEN, FeatureSource.INTERACTION, 1)
    if dataset.time_field not in rows:
        rows[dataset.time_field] = np.arange(len(rows), dtype=float)
        dataset.set_field_property(dataset.time_field, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)
    # RecBole's own sort is stable, but of 32-bit times.
    dataset.inter_feat = rows = rows.sort_values(
        [dataset.time_field, FILE_NUMBER], kind="stable", ignore_index=True
    )
    if users := rows[dataset.uid_field][rows.groupby(dataset.uid_field)[FILE_NUMBER].diff() < 0].tolist():
        user = str(dataset.id2token(dataset.uid_field, users[0]))
        raise DataError(
            f"In the files of benchmark_filename, the user {user!r} "
            "has an event before one of an earlier file, so histories would give held-out items away. "
            "Split the files by time, or join them into one and use --protocol=next-item."
        )


class PresplitSequences(SequentialDataset):
    """RecBole expects a padded history in each row. Here a row's history is its user's earlier events."""

    inter_feat: Any

    def _get_load_and_unload_col(self, source: Any) -> tuple[set[str] | None, set[str] | None]:
        load, unload = super()._get_load_and_unload_col(source)
        return (load | {self.time_field} if load and source == FeatureSource.INTERACTION else load), unload

    def _benchmark_presets(self) -> None:
        sort_across_files(self)

    def _change_feat_format(self) -> None:
        Dataset._change_feat_format(self)
        self.data_augmentation()

    def build(self) -> list[Any]:
        self._change_feat_format()
        part, names = self.inter_feat[FILE_NUMBER], (FILE_NUMBER, FILE_NUMBER + self.config["LIST_SUFFIX"])
        for field in names:
            self._del_col(self.inter_feat, field)
        self._drop_unused_col()
        return [self.copy(self.inter_feat[part == number]) for number in range(len(self.file_size_list))]
