"""DeepCF, after "DeepCF: A Unified Framework of Representation Learning and Matching Function Learning in
Recommender System" by Deng, Huang, Wang, Lai and Yu, fitted to ratings."""

from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, mse_loss

from recbole_ext.common.ragged import firsts_of
from recbole_ext.common.settings import Settings
from recbole_ext.data.datasets.rating import RatingDataset
from recbole_ext.layers.als import Ratings
from recbole_ext.layers.rating_graph import ITEM, SIDES, USER
from recbole_ext.models.rating_model import LeanRatingModel

from recbole.config import Config
from recbole.data.interaction import Interaction

_INIT_STD = 0.01


class DeepCFSettings(Settings):
    layer_sizes: Annotated[list[PositiveInt], Field(min_length=2)]


class DeepCF(LeanRatingModel):
    """Two networks read the user's row and the item's column of the matrix of who rated what.

        representation = f_user(row) * f_item(column)        matching = g([P row; Q column])
        r = mean + w . [representation; matching] + b

    f and g are ReLU networks of `layer_sizes`. A row's own pair is left out of both inputs.
    """

    settings_class = DeepCFSettings
    settings: DeepCFSettings

    def __init__(self, config: Config, dataset: RatingDataset) -> None:
        super().__init__(config, dataset)
        rows, sizes = dataset.inter_feat, self.settings.layer_sizes
        self.mean, self.deviation = self.standardisation(rows, True)
        pairs = (rows[self.USER_ID] * self.n_items + rows[self.ITEM_ID]).unique()
        ids = pairs // self.n_items, pairs % self.n_items
        self.ratings = Ratings(ids, torch.ones(len(pairs)), (self.n_users, self.n_items), False)
        # A side's first layer has a row for each entity of the other side, and a half for each network.
        self.inputs = nn.ParameterList(
            _INIT_STD * torch.randn(count, 2 * sizes[0]) for count in (self.n_items, self.n_users)
        )
        self.towers = nn.ModuleList(_network(sizes) for _ in SIDES)
        self.matching = _network([2 * sizes[0], *sizes[1:]])
        self.output = nn.Linear(2 * sizes[-1], 1)

    def predict(self, interaction: Interaction) -> Tensor:
        ids = self.ids(interaction)
        read = [self._read(side, ids[side], ids[1 - side]).chunk(2, dim=1) for side in SIDES]
        representation = self.towers[USER](read[USER][0]) * self.towers[ITEM](read[ITEM][0])
        matching = self.matching(torch.cat([read[USER][1], read[ITEM][1]], dim=1))
        return self.mean + self.deviation * self.output(torch.cat([representation, matching], dim=1))[:, 0]

    def _read(self, side: int, entities: Tensor, partners: Tensor) -> Tensor:
        """A held-out pair is not in the matrix, so a training pair must not be either."""
        distinct, place = entities.unique(return_inverse=True)
        owners, rows = self.ratings.rows_of(side, distinct)
        others, table = self.ratings.ids[1 - side, rows], self.inputs[side]
        sums = embedding_bag(others, table, firsts_of(self.ratings.counts(side)[distinct]), mode="sum")
        is_in = torch.isin(place * len(table) + partners, owners * len(table) + others)
        return sums.index_select(0, place) - table.index_select(0, partners) * is_in.unsqueeze(1)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        return mse_loss(self.predict(interaction), interaction[self.RATING]) / self.deviation**2


def _network(sizes: list[int]) -> nn.Module:
    return nn.Sequential(*(part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU())))
