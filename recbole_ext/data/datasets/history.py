"""RecBole's sequential data set, with each history stored once."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_ext.common.ragged import spans
from recbole_ext.data.datasets.exact import ExactDataset
from recbole_ext.data.datasets.meaning import EventMeaning
from recbole_ext.data.datasets.rows import is_sequential, take

from recbole.data.dataset import Dataset, SequentialDataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

# The place in `events` before which a row's history ends.
EVENT = "event_index"


class HistoryDataset(ExactDataset, SequentialDataset):
    """`events` holds all interactions, by user and then by time. User u has those from `starts[u]` on.

    A row's padded lists are built on demand. A user's training rows are the start of the history.
    """

    events: Interaction
    starts: Tensor
    split_rows: Interaction

    def _load_user_or_item_feat(self, token: str, dataset_path: str, source: Any, field_name: str) -> Any:
        only_of_events = self.config["protocol"] and self.config["all_positions"]
        if only_of_events and self.config.model_class.__module__.startswith(("recbole.", "recbole_ext.")):
            # These models read no more than attributes, and read those apart.
            return None
        table = super()._load_user_or_item_feat(token, dataset_path, source, field_name)
        if table is None or not only_of_events:
            return table
        # A model would train on the items that only the file has, though they are no candidates.
        field = getattr(self, field_name)
        return table[table[field].isin(self.inter_feat[field])]

    def _benchmark_presets(self) -> None:
        """Files that are already split hold events here, where RecBole expects padded lists."""

    def _change_feat_format(self) -> None:
        Dataset._change_feat_format(self)

    def sort(self, by: str | list[str], ascending: bool = True) -> None:
        for field in reversed([by] if isinstance(by, str) else by):
            order = self.inter_feat[field].argsort(stable=True, descending=not ascending)
            self.inter_feat = take(self.inter_feat, order)

    def _store(self, events: Interaction) -> None:
        self.events, self.all_items = events, events[self.iid_field]
        counts = torch.bincount(events[self.uid_field], minlength=self.user_num)
        self.starts = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        self.set_field_property(EVENT, FeatureType.TOKEN, FeatureSource.INTERACTION, 1)

    def data_augmentation(self) -> None:
        """For rows in the order of `events`."""
        self._aug_presets()
        self._end_histories_at(torch.arange(len(self.events)))
        self._drop_first_events()

    def _end_histories_at(self, ends: Tensor) -> None:
        self.inter_feat[EVENT] = ends
        lengths = ends - self.starts[self.inter_feat[self.uid_field]]
        self.inter_feat[self.item_list_length_field] = lengths.clamp(max=self.max_item_list_len)

    def _drop_first_events(self) -> None:
        self.inter_feat = take(self.inter_feat, self.inter_feat[self.item_list_length_field] > 0)

    def _fit_rows_to_model(self) -> None:
        if not is_sequential(self.config):
            self.inter_feat = self.split_rows
        elif self.config["model"] == "FEARec":
            # It reads the padded lists from the data set itself.
            self.inter_feat = HistoryDataset.__getitem__(self, slice(None), False)
        has_row_targets = not self.config["all_positions"] and not self.reads_ratings
        if is_sequential(self.config) and has_row_targets and (weights := self.target_weights()) is not None:
            self.inter_feat = take(self.inter_feat, weights[self.inter_feat[EVENT]] > 0)

    def target_weights(self) -> Tensor | None:
        """Each event's weight in a loss. None if all count alike."""
        meaning = EventMeaning(self.config)
        return meaning.target_weights(self.events) if meaning.tells_apart(self.events) else None

    def training_events(self) -> Interaction:
        """Of the training part: its rows and the users' first events, by user and then by time."""
        return self.split_rows

    def sequences(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the training part: where each sequence starts in `events`, and how many steps it takes."""
        users = self.inter_feat[self.uid_field].numpy()
        return self.starts.numpy()[:-1], np.bincount(users, minlength=self.user_num)

    def targets(self) -> Interaction:
        """Like `events`, with the padding item in place of one that no training row predicts."""
        if (weights := self.target_weights()) is None:
            return self.events
        return Interaction(
            self.events.interaction | {self.iid_field: self.events[self.iid_field] * (weights > 0)}
        )

    def counter(self, field: str) -> Counter:
        """Under a protocol, popularity metrics count the same events for every model."""
        if self.config["protocol"] and hasattr(self, "split_rows"):
            return Counter(self.split_rows[field].numpy())
        return super().counter(field)

    def inter_matrix(self, form: str = "coo", value_field: str | None = None) -> Any:
        rows = self.training_events() if is_sequential(self.config) else self.inter_feat
        return Dataset.inter_matrix(self.copy(rows), form, value_field)

    def __getitem__(self, index: Any, join: bool = True) -> Interaction:
        rows = super().__getitem__(index, join)
        if is_sequential(self.config) and isinstance(rows, Interaction) and EVENT in rows:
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
        row, index = spans(firsts, rows[EVENT] - firsts)
        return row, self.events[self.iid_field][index]
