"""A data set that is not split, for a refit."""

from typing import Any

import numpy as np
import pandas as pd

from recbole_ext.data.datasets.rows import take

from recbole.config import Config
from recbole.data import dataset as recbole_datasets
from recbole.utils import FeatureType, ModelType


class EveryRow:
    """Goes before any of the data set classes. Its validation part and its test part are empty."""

    trains_on_every_row = True
    # By field, ids that keep their order among themselves, and come before any others.
    first_ids: dict[str, np.ndarray]

    def _load_inter_feat(self: Any, *args: Any) -> None:
        super()._load_inter_feat(*args)  # type: ignore[misc]
        if self.benchmark_filename_list is not None:
            self.file_size_list = [sum(self.file_size_list), 0, 0]

    def _remap(self: Any, columns: list[tuple[Any, str, FeatureType]]) -> None:
        """RecBole numbers ids as they first appear, so a table of the earlier ones goes in front."""
        if field := next((field for _, field, _ in columns if field in self.first_ids), None):
            earlier = pd.Index(self.first_ids[field], dtype=object)
            present = earlier[earlier.isin(self._concat_remaped_tokens(columns)[0])]
            columns = [(pd.DataFrame({field: present}, dtype=object), field, FeatureType.TOKEN), *columns]
        super()._remap(columns)  # type: ignore[misc]

    def _unsplit(self: Any, *args: Any, **kwargs: Any) -> list[Any]:
        self._drop_unused_col()
        return [self.copy(take(self.inter_feat, slice(end))) for end in (None, 0, 0)]

    split_by_ratio = leave_one_out = time_based_split = _unsplit


def unsplit_dataset(config: Config, first_ids: dict[str, np.ndarray]) -> Any:
    """What RecBole's `create_dataset` would build, with `EveryRow` before it."""
    kinds = {ModelType.SEQUENTIAL: "SequentialDataset", ModelType.KNOWLEDGE: "KnowledgeBasedDataset"}
    usual = getattr(recbole_datasets, kinds.get(config["MODEL_TYPE"], "Dataset"))
    base = getattr(recbole_datasets, f"{config['model']}Dataset", usual)
    return type(base.__name__, (EveryRow, base), {"first_ids": first_ids, "__module__": __name__})(config)
