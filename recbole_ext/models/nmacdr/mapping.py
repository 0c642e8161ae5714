"""The phases of the models that train a network between two factorisations."""

from collections.abc import Iterator
from math import ceil
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from recbole_ext.common.settings import Settings
from recbole_ext.data.datasets.cross_domain import CrossDomainDataset
from recbole_ext.data.loaders.rating import AUTO_STEPS
from recbole_ext.layers.averaging import averaged
from recbole_ext.layers.rating_graph import USER
from recbole_ext.models.base import Stage
from recbole_ext.models.nmacdr.base import USERS_AT_ONCE, FourLambdas, Size, TransferModel
from recbole_ext.models.nmacdr.habits import HABITS, habits_in, rating_habits
from recbole_ext.models.serving import NEW_USER, History

from recbole.config import Config
from recbole.data.interaction import Interaction


class MappingSettings(Settings):
    embedding_size: Size
    source_lambdas: FourLambdas
    target_lambdas: FourLambdas
    shrink_to_mean: bool
    hidden_size: PositiveInt
    train_batch_size: PositiveInt | Literal["auto"]
    standardise: bool
    biases: bool
    rating_habits: bool
    linear_start: bool
    averaging_epochs: NonNegativeFloat


class MappingModel(TransferModel):
    """Maps a user's `source_vectors` row, by the matrix `linear` and by a network of the subclass's.

    With `biases`, that row is [1, b_u, u_s], and otherwise u_s. The user's rating habits may follow.
    """

    settings_class: ClassVar[type[MappingSettings]] = MappingSettings
    settings: MappingSettings
    other_parameter_name = ("live_weights",)
    source_vectors: Tensor
    linear: Tensor

    def __init__(self, config: Config, dataset: CrossDomainDataset) -> None:
        super().__init__(config, dataset)
        settings = self.settings
        width = settings.embedding_size + 2 * settings.biases + HABITS * settings.rating_habits
        self.register_buffer("source_vectors", torch.zeros(self.n_users, width))
        self.live_weights: list[Tensor] = []

    def with_constant(self, table: Tensor) -> Tensor:
        """[1, bias, vector], or with no biases the vector."""
        return torch.nn.functional.pad(table, (1, 0), value=1.0) if self.settings.biases else table[:, 1:]

    def start(self) -> None:
        """Everything that precedes the gradient steps."""
        self.factorise_domains()
        habits = [rating_habits(self.source)] if self.settings.rating_habits else []
        self.source_vectors.copy_(torch.cat([self.with_constant(self.source.tables[USER]), *habits], dim=1))

    def fold_in(self, history: History) -> None:
        super().fold_in(history)
        parts = [self.with_constant(self.source.tables[USER][NEW_USER, None])[0]]
        if self.settings.rating_habits:
            ids = torch.full_like(history.items, NEW_USER), history.items
            parts.append(habits_in(self.source, ids, self.source_targets(history)))
        self.source_vectors[NEW_USER] = torch.cat(parts)

    def stages(self, epoch: int, batches: Any, optimizer: torch.optim.Optimizer) -> Iterator[Stage]:
        if not self.target.is_solved:
            self.start()
            if self.settings.linear_start:
                # So validation can prefer the linear map to every state of the network.
                yield [], self.calculate_loss
                return
        steps = self._batches()
        trained = [parameter for parameter in self.rating_parameters() if parameter.requires_grad]
        with averaged(trained, self.live_weights, optimizer, self.settings.averaging_epochs * len(steps)):
            yield steps, self.calculate_loss

    def _batches(self) -> list[Interaction]:
        """Batches of whole users, so that each is mapped once an epoch."""
        users, size = self.shared_users(), self.settings.train_batch_size
        steps = AUTO_STEPS if size == "auto" else ceil(int(self.target_rows.counts(USER)[users].sum()) / size)
        steps = min(max(steps, ceil(len(users) / USERS_AT_ONCE)), len(users))
        shuffled = users.cpu()[torch.randperm(len(users))]
        return [Interaction({self.USER_ID: some}) for some in shuffled.tensor_split(steps)]
