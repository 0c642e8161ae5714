"""Histories, with the rows and the split that RecBole gives its sequential models."""

from typing import Any

import torch
from torch import Tensor

from recbole_ext.common.errors import SettingError
from recbole_ext.data.datasets.history import EVENT, HistoryDataset
from recbole_ext.data.datasets.meaning import EventMeaning
from recbole_ext.data.datasets.rows import is_among, take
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
        if self._has_other_events:
            # What follows a user's last target could only give it away.
            is_target, later = self._targets_and_later_ones()
            has_any = is_among(self.inter_feat[self.uid_field], self.inter_feat[self.uid_field][is_target])
            self.inter_feat = take(self.inter_feat, is_target | (later > 0) | ~has_any)
        columns = self.inter_feat.interaction
        self._store(Interaction({field: column for field, column in columns.items() if field != ORDER}))
        # DIEN builds its own rows from these columns.
        self.inter_feat[EVENT] = torch.arange(len(self.events))
        self.data_augmentation()

    @property
    def _has_other_events(self) -> bool:
        """Whether the split must pass over events that are no targets."""
        meaning = EventMeaning(self.config)
        return not self.trains_on_every_row and (
            meaning.weights is not None or meaning.is_target_kind is not None
        )

    def _targets_and_later_ones(self) -> tuple[Tensor, Tensor]:
        """For each row: whether it is a target, and how many of its user's come after it."""
        users, is_target = (
            self.inter_feat[self.uid_field],
            EventMeaning(self.config).target_weights(self.inter_feat) > 0,
        )
        return is_target, users[is_target].bincount(minlength=self.user_num).cumsum(0)[
            users
        ] - is_target.cumsum(0)

    def _cut(self) -> list[Any]:
        if not self._has_other_events:
            return super().build()
        if self.config["eval_args"]["split"] != {"LS": "valid_and_test"}:
            raise SettingError(
                "With target_events or event_weights, next-item keeps its own split. Leave out eval_args."
            )
        self._change_feat_format()
        self._drop_unused_col()
        rows, (is_target, later) = self.inter_feat, self._targets_and_later_ones()
        # As in RecBole, a user's first row is for training.
        is_target &= rows[EVENT] > self.starts[rows[self.uid_field]] + 1
        held = is_target & (later < 2)
        ends = self.starts[1:].scatter_reduce(0, rows[self.uid_field][held], rows[EVENT][held], "amin")
        masks = rows[EVENT] < ends[rows[self.uid_field]], held & (later == 1), held & (later == 0)
        return [self.copy(take(rows, mask)) for mask in masks]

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
