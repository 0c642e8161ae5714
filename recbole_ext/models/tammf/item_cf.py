"""ItemCF, after "Amazon.com Recommendations: Item-to-Item Collaborative Filtering" by Linden et al."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from scipy import sparse
from torch import Tensor, nn

from recbole_ext.common.settings import Settings
from recbole_ext.data.datasets.rating import RatingDataset
from recbole_ext.models.rating_model import SolvedRatingModel

from recbole.config import Config
from recbole.data.interaction import Interaction

_NUMBERS_AT_ONCE = 2**22


class ItemCFSettings(Settings):
    n_neighbours: Annotated[int, Field(ge=1, le=2000)]
    shrink: NonNegativeFloat


class ItemCF(SolvedRatingModel):
    """An item's mean rating, moved by how the user rated the items that are most like it.

        r_ui = m_i + sum_j s_ij (r_uj - m_j) / (sum_j s_ij + shrink)

    j runs over those of i's nearest items that u has rated. s is the positive cosine of the centred ratings.
    """

    settings_class = ItemCFSettings
    settings: ItemCFSettings
    rated: Tensor
    deviations: Tensor
    means: Tensor
    neighbours: Tensor

    def __init__(self, config: Config, dataset: RatingDataset) -> None:
        super().__init__(config, dataset)
        (users, items), ratings = self.ids(dataset.inter_feat), dataset.inter_feat[self.RATING].double()
        # The overall mean counts as one rating, which also serves the items that have none.
        sums = ratings.mean().repeat(self.n_items).index_add(0, items, ratings)
        means = sums / (1 + items.bincount(minlength=self.n_items))
        rated, pair, counts = (users * self.n_items + items).unique(return_inverse=True, return_counts=True)
        deviations = ratings.new_zeros(len(rated)).index_add(0, pair, ratings - means[items]) / counts
        self.register_buffer("rated", rated, persistent=False)
        self.register_buffer("deviations", deviations.float(), persistent=False)
        self.register_buffer("means", means.float())
        shape = self.n_items, min(self.settings.n_neighbours, self.n_items)
        self.register_buffer("neighbours", torch.zeros(shape, dtype=torch.long))
        self.similarities = nn.Parameter(torch.zeros(shape), requires_grad=False)

    def predict(self, interaction: Interaction) -> Tensor:
        at_once = _NUMBERS_AT_ONCE // self.neighbours.shape[1]
        parts = zip(*(ids.split(at_once) for ids in self.ids(interaction)), strict=True)
        return torch.cat([self._rate(users, items) for users, items in parts])

    def _rate(self, users: Tensor, items: Tensor) -> Tensor:
        pairs = users.unsqueeze(1) * self.n_items + self.neighbours[items]
        places = torch.searchsorted(self.rated, pairs).clamp(max=len(self.rated) - 1)
        weights = self.similarities[items] * (self.rated[places] == pairs)
        total = (weights.sum(dim=1) + self.settings.shrink).clamp(min=1e-12)
        return self.means[items] + (weights * self.deviations[places]).sum(dim=1) / total

    def solve(self, validation: Interaction | None) -> float:
        users, items = np.divmod(self.rated.cpu().numpy(), self.n_items)
        deviations = self.deviations.cpu().numpy()
        lengths = np.sqrt(np.bincount(items, deviations**2)).clip(min=1e-6)
        units = deviations / lengths[items]
        columns = sparse.csr_array((units, (items, users)), (self.n_items, self.n_users))
        rows = columns.T.tocsr()
        for some in torch.arange(self.n_items).split(max(_NUMBERS_AT_ONCE // self.n_items, 1)):
            cosines = torch.from_numpy((columns[some.numpy()] @ rows).toarray())
            cosines[torch.arange(len(some)), some] = 0
            nearest = cosines.clamp(min=0).topk(self.neighbours.shape[1])
            self.similarities[some] = nearest.values.to(self.similarities)
            self.neighbours[some] = nearest.indices.to(self.neighbours)
        return 0.0
