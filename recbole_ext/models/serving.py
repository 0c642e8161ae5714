"""What serving asks of a model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.data.datasets.history import HistoryDataset
from recbole_ext.data.datasets.rating import AFTER_VALIDATION
from recbole_ext.data.datasets.stored import StoredDataset
from recbole_ext.data.ids import Ids
from recbole_ext.data.rows import take
from recbole_ext.errors import SettingError

from recbole.data.interaction import Interaction

# A new user is scored as RecBole's padding user, whose place in each table is free.
NEW_USER = 0


class History(NamedTuple):
    """A new user's events, in the order of time."""

    items: Tensor
    ratings: Tensor
    reviews: list[str]


class Weights(NamedTuple):
    """Tables of weights by name, sentences on how to read them, and what draws them on Matplotlib's axes."""

    tables: dict[str, pd.DataFrame]
    notes: list[str]
    draw: Callable[[Any], None] | None = None


class Scorer:
    """Builds the rows that a saved model scores."""

    def __init__(self, model: Any, dataset: StoredDataset) -> None:
        self.model, self.dataset = model, dataset
        ids = dataset.field2id_token
        self.users = Ids(ids[dataset.uid_field], "user", "For someone new, give recommend a history.")
        self.items = Ids(ids[dataset.iid_field], "item", "Leave it out.", dataset.titles)
        self.history_items, self.history_data = self.items, dataset
        # With each history as it is best known, where `dataset` has it as the run did.
        self.latest = dataset
        self.prepare()

    def prepare(self) -> None:
        pass

    def rows(self, users: Tensor, ends: Tensor, as_tested: bool) -> Interaction:
        """The rows of users whose histories end before these places of the data set's events."""
        rows = Interaction({self.dataset.uid_field: users})
        if as_tested:
            rows[AFTER_VALIDATION] = torch.ones(len(users), dtype=torch.bool)
        return rows

    @contextmanager
    def new_user(self, events: Interaction, reviews: list[str]) -> Iterator[Interaction]:
        """Yields the row of someone with this history."""
        data = self.history_data
        if self.dataset.has_ratings:
            self.model.fold_in(History(events[data.iid_field], events[data.rating_field], reviews))
        yield Interaction({self.dataset.uid_field: torch.tensor([NEW_USER])})

    def predict(self, rows: Interaction) -> Tensor:
        """A rating if the model predicts those, and otherwise the score that ranks."""
        if hasattr(self.model, "predict_ratings"):
            return self.model.scale.clip(self.model.predict_ratings(rows))
        return self.model.predict(rows)

    def full_sort(self, rows: Interaction) -> Tensor:
        """The model's `score`, as [row, item]."""
        return self.model.full_sort_predict(rows).view(len(rows), -1)

    @property
    def has_lists(self) -> bool:
        """Whether `relevance` differs from the score. If so, `ratings` and `reasons` are there too."""
        return False

    def relevance(self, rows: Interaction, as_tested: bool, history: Interaction | None = None) -> Tensor:
        """What a list is ordered by, as [row, item]. `history` has the events of a new user."""
        return self.full_sort(rows)

    def ratings(self, rows: Interaction) -> Tensor:
        raise NotImplementedError

    def reasons(self, user: int, item: int) -> dict[str, pd.DataFrame]:
        """Tables of what puts the item in the user's list."""
        return {}

    def weights(self, row: Interaction) -> Weights:
        raise SettingError(
            f"{self.dataset.config['model']} has no attention weights to show. "
            "Explain a TAMMF, ITFR, AM_LST, HARMF or NMACDR model."
        )


class WindowScorer(Scorer):
    def prepare(self) -> None:
        # With no protocol the run had RecBole's order, which is by 32-bit times.
        data = self.dataset
        order = np.lexsort((data.events[data.time_field].numpy(), data.events[data.uid_field].numpy()))
        self.latest = data.copy(data.inter_feat)
        self.latest.events = take(data.events, torch.from_numpy(order))

    def rows(self, users: Tensor, ends: Tensor, as_tested: bool) -> Interaction:
        lengths = (ends - self.dataset.starts[users]).clamp(max=self.model.max_seq_length)
        return listed(self.dataset if as_tested else self.latest, users, ends, lengths)

    @contextmanager
    def new_user(self, events: Interaction, reviews: list[str]) -> Iterator[Interaction]:
        yield new_user_row(self.dataset, events, self.model.max_seq_length)


def listed(dataset: HistoryDataset, users: Tensor, ends: Tensor, lengths: Tensor) -> Interaction:
    fields = [
        field
        for field in (dataset.iid_field, dataset.rating_field, dataset.time_field)
        if field in dataset.events
    ]
    rows = dataset.lists(ends - lengths, lengths, max(int(lengths.max()), 1), fields)
    rows[dataset.uid_field], rows[dataset.item_list_length_field] = users, lengths
    return rows


def new_user_row(dataset: HistoryDataset, events: Interaction, longest: int) -> Interaction:
    alone, end = dataset.copy(events), torch.tensor([len(events)])
    alone.events = events
    return listed(alone, torch.tensor([NEW_USER]), end, end.clamp(max=longest))


@contextmanager
def outputs_of(*modules: torch.nn.Module) -> Iterator[list[Any]]:
    """Collects what the modules give inside the block, in the order of their calls."""
    outputs: list[Any] = []
    hooks = [module.register_forward_hook(lambda *call: outputs.append(call[-1])) for module in modules]
    try:
        yield outputs
    finally:
        for hook in hooks:
            hook.remove()
