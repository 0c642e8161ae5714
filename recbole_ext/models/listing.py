"""Rating models that make their lists by a read-out of their own, and not by their ratings."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_ext.data.datasets.rating import AFTER_VALIDATION
from recbole_ext.data.rows import take
from recbole_ext.layers.rating_graph import ITEM
from recbole_ext.lists.content import weighed_features
from recbole_ext.lists.events import Events
from recbole_ext.lists.fitting import Task, solve_lists
from recbole_ext.models.rating_model import RatingBase
from recbole_ext.run_settings import excludes_seen
from recbole_ext.settings import Settings

from recbole.config import Config
from recbole.data.interaction import Interaction


class ListSettings(Settings):
    list_readout: bool


class Listing(RatingBase):
    """A subclass gives `make_lists`. The lists are solved once, before the first epoch.

    `predict` gives ratings, unless the protocol only ranks. `relevance` always gives the order of a list.
    """

    def __init__(self, config: Config, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.has_ratings, self._only_ranks = dataset.has_ratings, dataset.only_ranks
        self.lists: Any = self.make_lists(config) if self.settings.list_readout else None
        if self.lists is None:
            return
        self._list_seed, self._by_time = config["seed"], dataset.is_split_by_time
        self._by_date = self._by_time and dataset.has_times and config["eval_args"]["group_by"] != "user"
        self._times = (dataset.time_field, dataset.seconds_per_tick) if dataset.has_times else None
        self._liking = self.standardisation(dataset.inter_feat, True)
        self._least_wanted, self._has_repeats = config["relevant_rating"], not excludes_seen(config)
        self._trained = self._later = self.events_of(dataset.inter_feat)
        if dataset.later_history is not None:
            self._later = self.events_of(dataset.inter_feat, dataset.later_history)

    def make_lists(self, config: Config) -> Any:
        raise NotImplementedError

    def item_features(self) -> list[sparse.csr_array]:
        """Counts of what items have in common beside their users, with a row for each item."""
        fields = getattr(self, "fields", None)
        return (
            [fields.matrix(ITEM, fields.of_everyone(ITEM, self.device))]
            if fields and fields.has(ITEM)
            else []
        )

    def solve_lists(self) -> None:
        features = weighed_features(self.item_features())
        task = Task(
            (self.n_users, self.n_items),
            self._by_time,
            self._wanted(),
            self._list_seed,
            self.lists.memory,
            features,
            self._has_repeats,
            by_date=self._by_date,
        )
        self.lists.arrays = solve_lists(self._trained, task)

    def list_scores(self, users: np.ndarray, history: Events) -> np.ndarray:
        """[user, item]. `history` has the users' events, and numbers each by their place in `users`."""
        return self.lists.scores(history, len(users))

    @property
    def has_lists(self) -> bool:
        return self.lists is not None and self.lists.is_solved

    def events_of(self, *tables: Interaction) -> Events:
        def column(field: str) -> np.ndarray:
            return torch.cat([rows[field] for rows in tables]).cpu().numpy()

        users, (mean, deviation) = column(self.USER_ID), self._liking
        seconds = column(self._times[0]) * self._times[1] if self._times else np.zeros(len(users))
        return Events(
            users, column(self.ITEM_ID), (column(self.RATING) - mean) / deviation, seconds
        ).in_order()

    def ratings_of(self, events: Events) -> np.ndarray:
        return (self._liking[0] + self._liking[1] * events.liking.astype(float)).round(4)

    def _wanted(self) -> np.ndarray:
        return self.ratings_of(self._trained) >= (
            -np.inf if self._least_wanted is None else self._least_wanted
        )

    def relevance(self, rows: Interaction, known: Events | None = None) -> Tensor:
        """[row, item], from the `known` events, or else from those that the rows' part may read."""
        known = known or (self._later if AFTER_VALIDATION in rows else self._trained)
        users, places = np.unique(rows[self.USER_ID].cpu().numpy(), return_inverse=True)
        scores = self.list_scores(users, known.of_users(users))
        return torch.from_numpy(scores[places]).float().to(rows[self.USER_ID].device)

    def rate(self, rows: Interaction) -> Tensor:
        return super().predict(rows)

    def predict_ratings(self, interaction: Interaction) -> Tensor:
        return self.rate(interaction) if self._only_ranks else self.predict(interaction)

    def predict(self, interaction: Interaction) -> Tensor:
        if not (self._only_ranks and self.has_lists):
            return self.rate(interaction)
        chunks = torch.arange(len(interaction)).split(max(1, 2**22 // self.n_items))
        parts = (take(interaction, some) for some in chunks)
        return torch.cat(
            [self.relevance(rows).gather(1, rows[self.ITEM_ID][:, None])[:, 0] for rows in parts]
        )

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        if self._only_ranks and self.has_lists:
            return self.relevance(interaction).flatten()
        return super().full_sort_predict(interaction)
