"""Histories from published splits, whose rows each hold a list of items and its target."""

import numpy as np
import pandas as pd
import torch

from recbole_ext.common.errors import DataError, SettingError
from recbole_ext.data.datasets.history import EVENT
from recbole_ext.data.datasets.presplit import FILE_NUMBER
from recbole_ext.data.datasets.rows import take
from recbole_ext.data.datasets.split_events import SplitHistories

from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType


class SplitSequences(SplitHistories):
    """The rows are the files' own. A row that continues its user's latest sequence shares its events.

    Any other row starts a new sequence, which is stored after the user's earlier ones.
    """

    # For each event, the place where its sequence starts.
    sequence_starts: torch.Tensor

    def _normalize(self) -> None:
        """Nothing is sorted, and times and ratings stay as the files have them."""

    def _benchmark_presets(self) -> None:
        rows, suffix = self.inter_feat, self.config["LIST_SUFFIX"]
        lists = self.iid_field + suffix
        if lists not in rows or lists not in self.alias["item_id"]:
            raise SettingError(
                f"The files of {self.dataset_name} hold histories in {lists!r}. List that field in load_col, "
                f"and set alias_of_item_id: [{lists}]."
            )
        files, lengths = self._files(), rows[lists].map(len).to_numpy()
        order = np.lexsort((lengths, files, rows[self.uid_field]))
        items = self._with_targets(self.iid_field, order)
        shared = _shared_events(rows[self.uid_field].to_numpy()[order].tolist(), items)
        counts = lengths[order] + 1 - shared
        ends = counts.cumsum()

        events = {self.uid_field: rows[self.uid_field].to_numpy(), FILE_NUMBER: files}
        events = {field: column[order].repeat(counts) for field, column in events.items()}
        for field in (self.iid_field, self.time_field, self.rating_field):
            if field in rows and field + suffix in rows:
                if (rows[field + suffix].map(len) != lengths).any():
                    raise DataError(f"In {self.dataset_name}, {field + suffix} must be as long as {lists}.")
                values = items if field == self.iid_field else self._with_targets(field, order)
                events[field] = np.concatenate([own[skip:] for own, skip in zip(values, shared, strict=True)])
        self.inter_feat = pd.DataFrame(events)
        self.set_field_property(FILE_NUMBER, FeatureType.TOKEN, FeatureSource.INTERACTION, 1)
        if not self.has_times:
            self._count_steps()
        starts = np.maximum.accumulate(np.where(shared == 0, ends - counts, 0))
        self.sequence_starts = torch.from_numpy(starts.repeat(counts))
        self._targets, self._lengths = torch.from_numpy(ends[order.argsort()] - 1), torch.tensor(lengths)
        self._refuse_several_sequences()

    def _with_targets(self, field: str, order: np.ndarray) -> list[np.ndarray]:
        lists, targets = (
            self.inter_feat[name].to_numpy()[order] for name in (field + self.config["LIST_SUFFIX"], field)
        )
        return [np.append(history, target) for history, target in zip(lists, targets, strict=True)]

    def _refuse_several_sequences(self) -> None:
        """AM_LST and a blend read all of a user's earlier events, which could then hold the target."""
        users = self.inter_feat[self.uid_field].iloc[self.sequence_starts.unique().numpy()]
        reader = self.config["model"] if not self.config["all_positions"] else None
        reader = "A blend" if self.protocol.has_blend(self.config) else reader
        if reader and users.duplicated().any():
            user = str(self.id2token(self.uid_field, users[users.duplicated()].iloc[0]))
            raise DataError(
                f"{reader} follows one history for each user, but the rows of the user {user!r} do not "
                "continue each other. Give each sequence its own user id, or use ITFR with no blend."
            )

    def _change_feat_format(self) -> None:
        Dataset._change_feat_format(self)
        self._store(self.inter_feat)
        self._aug_presets()
        self.inter_feat = take(self.events, self._targets)
        self.inter_feat[EVENT] = self._targets
        self.inter_feat[self.item_list_length_field] = self._lengths.clamp(max=self.max_item_list_len)

    def sequences(self) -> tuple[np.ndarray, np.ndarray]:
        targets = self.inter_feat[EVENT]
        firsts, sequence = self.sequence_starts[targets].unique(return_inverse=True)
        lasts = firsts.scatter_reduce(0, sequence, targets, "amax")
        return firsts.numpy(), (lasts - firsts).numpy()

    def targets(self) -> Interaction:
        items = torch.zeros_like(self.events[self.iid_field])
        items[self.inter_feat[EVENT]] = self.inter_feat[self.iid_field]
        return Interaction({self.iid_field: items})


def _shared_events(users: list[int], rows: list[np.ndarray]) -> np.ndarray:
    """For each row, how many of its first items end the sequence before it. The target is never one."""
    shared, owner, sequence = np.zeros(len(rows), int), None, list[int]()
    for number, (user, row) in enumerate(zip(users, rows, strict=True)):
        # The row repeats the whole sequence, or a window of its latest items.
        count, items = min(len(sequence), len(row) - 1), row.tolist()
        if user == owner and count and items[:count] == sequence[-count:]:
            shared[number] = count
            sequence += items[count:]
        else:
            owner, sequence = user, items
    return shared
