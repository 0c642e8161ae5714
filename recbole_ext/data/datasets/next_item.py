"""Histories, with the rows and the split that RecBole gives its sequential models."""

from typing import Any

import torch

from recbole_ext.data.datasets.history import EVENT, HistoryDataset
from recbole_ext.data.datasets.rows import take
from recbole_ext.data.datasets.stock_order import ORDER, StockOrderDataset

from recbole.data.interaction import Interaction


class NextItemDataset(StockOrderDataset, HistoryDataset):
    """Each event but a user's first is a row, and has all the events before it as its history."""

    def _supply_ratings(self) -> None:
        """The run's other settings may keep a model from ratings that are loaded."""
        if self.reads_ratings and self.rating_field in self._unused and self.rating_field in self.inter_feat:
            self._del_col(self.inter_feat, self.rating_field)
        super()._supply_ratings()

    @property
    def _unused(self) -> list[str]:
        return (self.config["unused_col"] or {}).get("inter") or []

    def _drop_unused_col(self) -> None:
        super()._drop_unused_col()
        if self.reads_ratings and self.rating_field in self._unused:
            self.set_ratings(torch.ones(len(self)))

    def _change_feat_format(self) -> None:
        super()._change_feat_format()
        self.sort([self.uid_field, self.time_field])
        columns = self.inter_feat.interaction
        self._store(Interaction({field: column for field, column in columns.items() if field != ORDER}))
        # DIEN builds its own rows from these columns.
        self.inter_feat[EVENT] = torch.arange(len(self.events))
        self.data_augmentation()

    def _cut(self) -> list[Any]:
        return super().build()

    def build(self) -> list[Any]:
        self._supply_ratings()
        train, valid, test = parts = self._cut()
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
