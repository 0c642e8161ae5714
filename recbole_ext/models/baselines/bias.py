"""The simplest baseline that is hard to beat."""

from functools import cache
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveFloat
from scipy import sparse
from scipy.sparse.linalg import cg
from torch import Tensor, nn

from recbole_ext.common.settings import Settings
from recbole_ext.data.datasets.rating import RatingDataset
from recbole_ext.layers.als import as_factors
from recbole_ext.layers.rating_graph import Pair
from recbole_ext.models.form_arrays import arrays_of
from recbole_ext.models.rating_model import SolvedRatingModel
from recbole_ext.models.serving import NEW_USER, History, RatedHistories
from recbole_ext.runtime.forms.base import Part
from recbole_ext.runtime.forms.factors import Factors

from recbole.config import Config
from recbole.data.interaction import Interaction

_CANDIDATES = [2 ** (step / 2) for step in range(-4, 25)]
_WITHOUT_VALIDATION = 4.0


class BiasSettings(Settings):
    user_shrinkage: PositiveFloat | Literal["auto"]
    item_shrinkage: PositiveFloat | Literal["auto"]


class Bias(SolvedRatingModel):
    """The mean rating plus a shrunken offset for the user and one for the item.

    It solves  min sum (r - mean - b_u - b_i)^2 + user_shrinkage sum b_u^2 + item_shrinkage sum b_i^2.
    A shrinkage of `auto` is the candidate with the lowest validation error, found one side at a time.
    """

    settings_class = BiasSettings
    settings: BiasSettings
    shrinkage: Tensor

    def __init__(self, config: Config, dataset: RatingDataset) -> None:
        super().__init__(config, dataset)
        self._training_rows = dataset.inter_feat
        self._error_power = 1 if config["valid_metric"].upper() == "MAE" else 2
        self.mean = dataset.inter_feat[self.RATING].double().mean().item()
        # The users' offsets, then the items'.
        self.offsets = nn.Parameter(torch.zeros(self.n_users + self.n_items), requires_grad=False)
        self.register_buffer("shrinkage", torch.zeros(2))

    def predict(self, interaction: Interaction) -> Tensor:
        users, items = self.ids(interaction)
        return self.mean + self.offsets[users] + self.offsets[self.n_users + items]

    def fold_in(self, history: History) -> None:
        unexplained = history.ratings - self.mean - self.offsets[self.n_users + history.items]
        self.offsets[NEW_USER] = unexplained.sum() / (len(unexplained) + self.shrinkage[0])

    def solve_users(self, users: Tensor, histories: RatedHistories) -> None:
        unexplained = histories.ratings - self.mean - self.offsets[self.n_users + histories.items]
        sums = torch.zeros(len(users)).index_add_(0, histories.owners, unexplained)
        self.offsets[users] = sums / (histories.owners.bincount() + self.shrinkage[0])

    def with_users(self, count: int) -> dict[str, Tensor]:
        users, items = self.offsets.split([self.n_users, self.n_items])
        return {"offsets": torch.cat([users, torch.zeros(count), items])}

    def factors_of_ratings(self) -> Pair | None:
        if type(self).predict is not Bias.predict:
            return None
        users, items = self.offsets.unsqueeze(1).split([self.n_users, self.n_items])
        return as_factors(users, items, True, self.mean, 1.0)

    def form(self) -> Part:
        users, items = self.offsets.unsqueeze(1).split([self.n_users, self.n_items])
        facts = {"mean": self.mean, "deviation": 1.0, "biases": True}
        return Part.of(Factors, facts, arrays_of(users=users, items=items, weights=self.shrinkage[:1]))

    def chosen_settings(self) -> dict[str, Any]:
        return dict(zip(("user_shrinkage", "item_shrinkage"), self.shrinkage.tolist(), strict=True))

    def solve(self, validation: Interaction | None) -> float:
        design = self._design(self._training_rows)
        centred = self._training_rows[self.RATING].double().numpy() - self.mean
        gram, moments = (design.T @ design).tocsr(), design.T @ centred

        def fit(shrinkage: tuple[float, float]) -> np.ndarray:
            system = gram + sparse.diags(np.repeat(shrinkage, (self.n_users, self.n_items)))
            return cg(system, moments, rtol=1e-8, M=sparse.diags(1 / system.diagonal()))[0]

        @cache
        def validation_error(shrinkage: tuple[float, float]) -> float:
            assert validation is not None
            predictions = self.mean + self._design(validation) @ fit(shrinkage)
            errors = self.scale.clip(torch.from_numpy(predictions)) - validation[self.RATING]
            return errors.abs().pow(self._error_power).mean().item()

        settings = (self.settings.user_shrinkage, self.settings.item_shrinkage)
        user, item = (_WITHOUT_VALIDATION if value == "auto" else value for value in settings)
        if validation is not None:
            for_users, for_items = (_CANDIDATES if value == "auto" else [value] for value in settings)
            for _ in range(2):
                user, item = min(((value, item) for value in for_users), key=validation_error)
                user, item = min(((user, value) for value in for_items), key=validation_error)
        self.logger.info(f"Bias uses user_shrinkage {user:.3g} and item_shrinkage {item:.3g}.")

        offsets = fit((user, item))
        self.offsets.copy_(torch.from_numpy(offsets))
        self.shrinkage.copy_(torch.tensor([user, item]))
        return float(np.sqrt(np.mean((design @ offsets - centred) ** 2)))

    def _design(self, rows: Interaction) -> sparse.csr_matrix:
        users, items = self.ids(rows)
        columns = torch.stack([users, self.n_users + items], dim=1).flatten().numpy()
        return sparse.csr_matrix(
            (np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, 2)),
            shape=(len(users), self.n_users + self.n_items),
        )
