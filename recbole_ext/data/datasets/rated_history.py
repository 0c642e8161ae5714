"""The split of the rating protocols, with histories for sequential models."""

from typing import Any

import numpy as np
import torch

from recbole_ext.common.errors import DataError, SettingError
from recbole_ext.data.datasets.history import HistoryDataset
from recbole_ext.data.datasets.rating import RatingDataset
from recbole_ext.data.datasets.rows import is_sequential, take

from recbole.data.interaction import Interaction


class RatedHistoryDataset(RatingDataset, HistoryDataset):
    """A held-out row's history ends where its part begins, so it holds no other row of that part."""

    def _build_parts(self) -> list[Any]:
        if type(self).data_augmentation is not HistoryDataset.data_augmentation:
            raise SettingError(
                f"{self.config['model']} builds its own rows, which cannot follow the split of "
                f"{self.config['protocol']}. Use --protocol=next-item."
            )
        train, valid, test = parts = super()._build_parts()
        fields = [field for field in train.inter_feat if field != self.label_field]
        rows = Interaction({field: torch.cat([part.inter_feat[field] for part in parts]) for field in fields})
        part_of = torch.repeat_interleave(torch.tensor([len(part) for part in parts]))
        order = torch.from_numpy(np.lexsort((rows[self.time_field], part_of, rows[self.uid_field])))
        self._store(take(rows, order))
        self.inter_feat = Interaction(dict(self.events.interaction))
        self.data_augmentation()

        for part in parts:
            # The parts were copied before there were histories.
            part.__dict__ = vars(self) | vars(part)
        ends = self.starts[:-1].clone()
        for earlier, part in ((train, valid), (valid, test)):
            ends += torch.bincount(earlier.inter_feat[self.uid_field], minlength=self.user_num)
            part._end_histories_at(ends[part.inter_feat[self.uid_field]])
        places = (part_of[order] == 0).nonzero().squeeze(1)
        train.split_rows = take(self.events, places)
        train.inter_feat = take(train.inter_feat, order[places])
        train._end_histories_at(places)
        train._drop_first_events()
        if (
            not len(train)
            and is_sequential(self.config)
            and not hasattr(self.config.model_class, "predict_ratings")
        ):
            raise DataError(
                f"No user of {self.dataset_name} has two training rows, so {self.config['model']} has "
                "nothing to learn from. It needs longer histories."
            )
        train._fit_rows_to_model()
        if not is_sequential(self.config):
            train._label_rows()
        return [train, valid, test]
