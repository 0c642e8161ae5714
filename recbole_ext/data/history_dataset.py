"""RecBole's sequential data set, with each history stored once."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor

from recbole_ext.data.exact_dataset import ExactDataset, take

from recbole.data.dataset import Dataset, SequentialDataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType, ModelType

# A row's place in `events`.
EVENT = "event_index"
_ORDER = "recbole_time"


class HistoryDataset(ExactDataset, SequentialDataset):
    """`events` holds all interactions, by user and then by time. User u has those from `starts[u]` on.

    As in RecBole, each event but a user's first is a row. Its padded lists are built on demand.
    Every split is by time, so a user's training rows are the start of the history.
    """

    events: Interaction
    starts: Tensor

    def _load_user_or_item_feat(self, *args: Any) -> Any:
        if self.config["protocol"] and self.config["all_positions"]:
            # These models read no more than attributes, and would train on items that are no candidates.
            return None
        return super()._load_user_or_item_feat(*args)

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
        for field in reversed([time if field == self.time_field else field for field in fields]):
            order = self.inter_feat[field].argsort(stable=True, descending=not ascending)
            self.inter_feat = take(self.inter_feat, order)

    def _change_feat_format(self) -> None:
        Dataset._change_feat_format(self)
        self.sort([self.uid_field, self.time_field])
        columns = self.inter_feat.interaction
        self.events = Interaction({field: column for field, column in columns.items() if field != _ORDER})
        counts = torch.bincount(self.events[self.uid_field], minlength=self.user_num)
        self.starts = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        self.inter_feat[EVENT] = torch.arange(len(self.events))
        self.set_field_property(EVENT, FeatureType.TOKEN, FeatureSource.INTERACTION, 1)
        self.data_augmentation()

    def data_augmentation(self) -> None:
        self._aug_presets()
        lengths = self.inter_feat[EVENT] - self.starts[self.inter_feat[self.uid_field]]
        self.inter_feat[self.item_list_length_field] = lengths.clamp(max=self.max_item_list_len)
        self.inter_feat = take(self.inter_feat, lengths > 0)

    def build(self) -> list["HistoryDataset"]:
        train, valid, test = parts = super().build()
        if self.config["protocol"] and len(train):
            # Whether a model gets users' first events as rows or as history, the split is the same.
            train.split_rows = train.training_events()
        self._accept_split(parts)
        if not self.is_sequential:
            train.inter_feat = train.split_rows
        elif self.config["model"] == "FEARec":
            # It reads the padded lists from the data set itself.
            train.inter_feat = train.__getitem__(slice(None), join=False)
        return [train, valid, test]

    @property
    def is_sequential(self) -> bool:
        return bool(self.config["MODEL_TYPE"] == ModelType.SEQUENTIAL)

    def training_events(self) -> Interaction:
        """Of the training part: its rows and the users' first events, by user and then by time."""
        if EVENT not in self.inter_feat:
            return self.inter_feat
        firsts = self.starts[:-1][self.starts.diff() > 0]
        rows = self.inter_feat[EVENT]
        if str(self.config["eval_args"]["group_by"]).lower() != "user":
            # With one cut in time for all, users who arrive after it are held out whole.
            times = self.events[self.time_field]
            firsts = firsts[torch.isin(firsts + 1, rows) | (times[firsts] < times[rows].max())]
        return take(self.events, torch.cat([firsts, rows]).unique())

    def counter(self, field: str) -> Counter:
        """Under a protocol, popularity metrics count the same events for every model."""
        if self.config["protocol"] and hasattr(self, "split_rows"):
            return Counter(self.split_rows[field].numpy())
        return super().counter(field)

    def inter_matrix(self, form: str = "coo", value_field: str | None = None) -> Any:
        return Dataset.inter_matrix(self.copy(self.training_events()), form, value_field)

    def __getitem__(self, index: Any, join: bool = True) -> Interaction:
        rows = super().__getitem__(index, join)
        if self.is_sequential and isinstance(rows, Interaction) and EVENT in rows:
            lengths = rows[self.item_list_length_field]
            fields = [field for field in self.events if field != self.uid_field]
            rows.update(self.lists(rows[EVENT] - lengths, lengths, self.max_item_list_len, fields))
        return rows

    def lists(self, firsts: Tensor, lengths: Tensor, width: int, fields: list[str]) -> Interaction:
        """For each field, `lengths` events from `firsts` on, padded on the right to `width`."""
        steps = torch.arange(width)
        padding = steps >= lengths.unsqueeze(-1)
        index = (firsts.unsqueeze(-1) + steps).masked_fill(padding, 0)
        lists = {}
        for field in fields:
            lists[field + self.config["LIST_SUFFIX"]] = values = self.events[field][index]
            values[padding] = 0
        return Interaction(lists)

    def earlier_items(self, rows: Interaction) -> tuple[Tensor, Tensor]:
        """Pairs of a row's number and an item from its whole history, however short the window."""
        firsts = self.starts[rows[self.uid_field]]
        counts = rows[EVENT] - firsts
        row = torch.repeat_interleave(counts)
        index = torch.arange(len(row)) + (firsts - counts.cumsum(0) + counts)[row]
        return row, self.events[self.iid_field][index]
