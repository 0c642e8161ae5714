"""Histories, with the rows and the split that RecBole gives its sequential models."""

from typing import Any

import torch

from recbole_ext.data.datasets.history import EVENT, HistoryDataset
from recbole_ext.data.datasets.rows import take

from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

_ORDER = "recbole_time"


class NextItemDataset(HistoryDataset):
    """Each event but a user's first is a row, and has all the events before it as its history."""

    def _normalize(self) -> None:
        if self.config["protocol"]:
            super()._normalize()
            return
        # With no protocol the order is RecBole's: by the time, perhaps normalised, in 32 bits.
        exact = self.inter_feat[self.time_field].copy()
        Dataset._normalize(self)
        self.inter_feat[_ORDER] = self.inter_feat[self.time_field]
        self.inter_feat[self.time_field] = exact
        self.set_field_property(_ORDER, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)

    def sort(self, by: str | list[str], ascending: bool = True) -> None:
        time = _ORDER if _ORDER in self.inter_feat else self.time_field
        fields = [by] if isinstance(by, str) else by
        super().sort([time if field == self.time_field else field for field in fields], ascending)

    def _change_feat_format(self) -> None:
        super()._change_feat_format()
        self.sort([self.uid_field, self.time_field])
        columns = self.inter_feat.interaction
        self._store(Interaction({field: column for field, column in columns.items() if field != _ORDER}))
        # DIEN builds its own rows from these columns.
        self.inter_feat[EVENT] = torch.arange(len(self.events))
        self.data_augmentation()

    def build(self) -> list[Any]:
        train, valid, test = parts = super().build()
        if self.config["protocol"] and len(train):
            # Whether a model gets users' first events as rows or as history, the split is the same.
            train.split_rows = train.training_events()
        self._accept_split(parts)
        train._fit_rows_to_model()
        return [train, valid, test]

    def training_events(self) -> Interaction:
        if EVENT not in self.inter_feat:
            return self.inter_feat
        firsts = self.starts[:-1][self.starts.diff() > 0]
        rows = self.inter_feat[EVENT]
        if str(self.config["eval_args"]["group_by"]).lower() != "user":
            # With one cut in time for all, users who arrive after it are held out whole.
            times = self.events[self.time_field]
            firsts = firsts[torch.isin(firsts + 1, rows) | (times[firsts] < times[rows].max())]
        return take(self.events, torch.cat([firsts, rows]).unique())
