"""The closed-form yardstick of the sequential models."""

from collections.abc import Iterator
from typing import Any, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from recbole_ext.data.datasets.history import HistoryDataset
from recbole_ext.models.base import Model, Stage
from recbole_ext.models.item_links import Histories, ItemLinks
from recbole_ext.models.serving import WindowScorer
from recbole_ext.settings import Settings

from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.utils import InputType


class RidgeSettings(Settings):
    MAX_ITEM_LIST_LENGTH: PositiveInt
    half_life: PositiveFloat | Literal["auto"]


class FadedRidge(Model, SequentialRecommender):
    """A ridge regression from the faded history to the items that come next.

    x = the history, in which an item weighs 0.5^(later events / half_life), at unit length
    W = (X'X + lambda I)^-1 X'Y                 score = x W, blended with EASE, neighbours and popularity
    """

    settings_class, scorer_class = RidgeSettings, WindowScorer
    input_type = InputType.POINTWISE
    is_solved_at_once = True

    def __init__(self, config: Config, dataset: HistoryDataset) -> None:
        super().__init__(config, dataset)
        self.lists = ItemLinks(self.n_items, RidgeSettings.read(config.final_config_dict).half_life)
        # RecBole's trainer needs something to optimise.
        self.unused = nn.Parameter(torch.zeros(1))

    def stages(self, epoch: int, batches: Any, optimizer: torch.optim.Optimizer) -> Iterator[Stage]:
        if not self.lists.is_solved:
            self.lists.solve(batches.dataset)
        return iter(())

    def _histories(self, rows: Interaction) -> Histories:
        return Histories.of_windows(rows[self.ITEM_SEQ], rows[self.ITEM_SEQ_LEN])

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self.lists.relevance(self._histories(interaction))

    def predict(self, interaction: Interaction) -> Tensor:
        return self.score_candidates(interaction, interaction[self.ITEM_ID][:, None])[:, 0]

    def score_candidates(self, rows: Interaction, items: Tensor) -> Tensor:
        return self.lists.relevance_of(self._histories(rows), items)
