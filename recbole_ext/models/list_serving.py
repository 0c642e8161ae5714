"""Serving and explaining the lists of a `Listing` model."""

from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from recbole_ext.lists.events import Events
from recbole_ext.lists.history import HistoryLists
from recbole_ext.models.serving import Scorer

from recbole.data.interaction import Interaction

MOST_REASONS = 10


class ListScorer(Scorer):
    @property
    def has_lists(self) -> bool:
        return self.model.has_lists

    @cached_property
    def _known(self) -> Events:
        return self.model.events_of(self.dataset.events)

    def history_of(self, user: int) -> Events:
        return self._known.of_users(np.array([user]))

    def relevance(self, rows: Interaction, as_tested: bool, history: Interaction | None = None) -> Tensor:
        if not self.has_lists:
            return super().relevance(rows, as_tested)
        if history is not None and self.history_data is self.dataset:
            return self.model.relevance(rows, self.model.events_of(history))
        return self.model.relevance(rows, None if as_tested else self._known)

    def ratings(self, rows: Interaction) -> Tensor:
        """The unclipped ratings of pairs. A model that was given no ratings has only its relevance."""
        if self.model.has_ratings:
            return self.model.predict_ratings(rows)
        users, places = rows[self.dataset.uid_field].unique(return_inverse=True)
        scores, items = torch.empty(len(rows)), rows[self.dataset.iid_field]
        for some in torch.arange(len(users)).split(max(1, 2**22 // self.dataset.item_num)):
            own = torch.isin(places, some)
            found = self.relevance(Interaction({self.dataset.uid_field: users[some]}), False)
            scores[own] = found[places[own] - some[0], items[own]]
        return scores

    def predict(self, rows: Interaction) -> Tensor:
        return super().predict(rows) if self.model.has_ratings else self.ratings(rows)

    def full_sort(self, rows: Interaction) -> Tensor:
        if rows[self.dataset.uid_field].all() and self._factors is not None:
            return super().full_sort(rows)
        return self.model.of_all_items(rows, self.model.predict_ratings).view(len(rows), -1)

    def item_space(self) -> Tensor | sparse.csr_array:
        has_links = self.has_lists and isinstance(self.model.lists, HistoryLists)
        return self.model.lists.item_space() if has_links else super().item_space()

    def reasons(self, user: int, item: int) -> dict[str, pd.DataFrame]:
        history = self.history_of(user)
        past, adds = self.model.lists.reasons(history, item)
        table = self.items.columns(torch.from_numpy(past))
        if self.model.has_ratings:
            table["rating"] = (
                pd.Series(self.model.ratings_of(history)).groupby(history.items).last().to_numpy()
            )
        return {"past items that put it in the list": largest(pd.DataFrame(table | {"adds": adds}))}


def largest(reasons: pd.DataFrame) -> pd.DataFrame:
    return reasons[reasons["adds"] > 0].nlargest(MOST_REASONS, "adds").reset_index(drop=True)
