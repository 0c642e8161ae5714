"""Serving RecBole's models, and a user's model that is built on RecBole's classes alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache
from typing import Any, cast

import torch
from scipy import sparse
from torch import Tensor

from recbole_ext.common.errors import SettingError
from recbole_ext.data.datasets.history import HistoryDataset
from recbole_ext.data.datasets.rows import take
from recbole_ext.data.datasets.stored import PART, StoredDataset
from recbole_ext.models import registry
from recbole_ext.models.blend.serving import BlendScorer
from recbole_ext.models.condensed import PicksScorer
from recbole_ext.models.headed import HeadedModel
from recbole_ext.models.serving import NEW_USER, Scorer

from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AutoEncoderMixin
from recbole.utils import ModelType

_PAIRS_AT_ONCE = 4096


def scorer_for(model: Any, dataset: StoredDataset, with_blend: bool = True) -> Scorer:
    usual = AutoEncoderScorer if isinstance(model, AutoEncoderMixin) else RecBoleScorer
    own = getattr(model, "scorer_class", usual)
    if isinstance(model, HeadedModel) and model.has_trained_head:
        own = _before(cast(type, model.head_scorer_class), own)
    return (_before(BlendScorer, own) if with_blend and hasattr(model, "added_blend") else own)(
        model, dataset
    )


@cache
def _before(added: type, own: type) -> type:
    return type(own.__name__, (added, own), {})


class AutoEncoderScorer(PicksScorer):
    def full_sort(self, rows: Interaction) -> Tensor:
        model, picks = copy(self.model), torch.from_numpy(self.picks_of(rows).toarray()).clamp(max=1)
        # On a copy, since other threads have other histories.
        model.get_rating_matrix = lambda users: picks
        users = self.in_weights(rows[self.dataset.uid_field])
        return model.full_sort_predict(Interaction({self.dataset.uid_field: users})).view(len(rows), -1)


class RecBoleScorer(Scorer):
    """Gives the model the rows that RecBole's loaders would, with every field."""

    def rows(self, users: Tensor, ends: Tensor, as_tested: bool) -> Interaction:
        if self.model.type != ModelType.SEQUENTIAL:
            return super().rows(users, ends, as_tested)
        return self._padded(self.dataset, users, ends, ends - self.dataset.starts[users])

    @contextmanager
    def new_user(self, events: Interaction, reviews: list[str]) -> Iterator[Interaction]:
        if self.model.type != ModelType.SEQUENTIAL:
            raise SettingError(f"{self.dataset.config['model']} cannot score a new user. Name known users.")
        alone, end = self.dataset.copy(events), torch.tensor([len(events)])
        alone.events = self._completed(events)
        yield self._padded(alone, torch.tensor([NEW_USER]), end, end)

    def predict(self, rows: Interaction) -> Tensor:
        try:
            return self._in_ratings(self.model.predict(self.dataset.join(self._completed(rows))).view(-1))
        except NotImplementedError:
            return self.full_sort(rows)[torch.arange(len(rows)), rows[self.dataset.iid_field]]

    def full_sort(self, rows: Interaction) -> Tensor:
        items = self.dataset.item_num
        try:
            # A copy, because some models return a view of their own weights.
            scores = self.model.full_sort_predict(self.dataset.join(self._completed(rows))).clone()
            return self._in_ratings(scores.view(len(rows), items))
        except NotImplementedError:
            parts = []
            for pairs in torch.arange(len(rows) * items).split(_PAIRS_AT_ONCE):
                some = take(rows, pairs // items)
                some[self.dataset.iid_field] = pairs % items
                parts.append(self._in_ratings(self.model.predict(self.dataset.join(self._completed(some)))))
            return torch.cat(parts).view(len(rows), items)

    @property
    def takes_new_users(self) -> bool:
        return bool(self.model.type == ModelType.SEQUENTIAL)

    def item_vectors(self) -> Tensor | None:
        """What most of RecBole's sequential models do. The caller checks it against the scores."""
        table = getattr(self.model, "item_embedding", None)
        if self.model.type != ModelType.SEQUENTIAL or not isinstance(table, torch.nn.Embedding):
            return None
        vectors, bias = table.weight[: self.dataset.item_num], getattr(self.model, "output_bias", None)
        return vectors if bias is None else torch.column_stack([vectors, bias])

    def user_vectors(self, rows: Interaction) -> Tensor:
        model = self.model
        items, lengths = rows[model.ITEM_SEQ], rows[model.ITEM_SEQ_LEN]
        if not hasattr(model, "reconstruct_test_data"):
            return model(items, lengths)
        states = model.gather_indexes(model(model.reconstruct_test_data(items, lengths)), lengths - 1)
        return torch.nn.functional.pad(states, (0, 1), value=1.0)

    def item_space(self) -> Tensor | sparse.csr_array:
        vectors = self.item_vectors()
        return super().item_space() if vectors is None else vectors - vectors[1:].mean(dim=0)

    @property
    def gives_ratings(self) -> bool:
        return hasattr(self.dataset, "scale") and registry.predicts_ratings(self.dataset.config.model_class)

    def ratings(self, rows: Interaction) -> Tensor:
        return self.predict(rows)

    def as_trained(self, scores: Tensor) -> Tensor:
        return self.dataset.scale.to_unit(scores) if self.gives_ratings else scores

    def _in_ratings(self, scores: Tensor) -> Tensor:
        return self.dataset.scale.from_unit(scores) if self.gives_ratings else scores

    def _completed(self, rows: Interaction) -> Interaction:
        """Fields that the rows lack are padding."""
        blanks = {
            field: column.new_zeros(len(rows), *column.shape[1:])
            for field, column in self.dataset.events.interaction.items()
            if field != PART
        }
        return Interaction(blanks | rows.interaction)

    def _padded(self, data: HistoryDataset, users: Tensor, ends: Tensor, lengths: Tensor) -> Interaction:
        width = self.dataset.max_item_list_len
        lengths = lengths.clamp(max=width)
        fields = [field for field in data.events.columns if field != data.uid_field]
        rows = data.lists(ends - lengths, lengths, width, fields)
        # RecBole's models need a position to read. A user with no history has the padding item there.
        rows[data.item_list_length_field] = lengths.clamp(min=1)
        rows[data.uid_field] = self.in_weights(users)
        return rows
