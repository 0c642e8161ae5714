"""The yardstick for cross-domain models."""

from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from recbole_ext.common.settings import Settings
from recbole_ext.data.datasets.cross_domain import CrossDomainDataset
from recbole_ext.layers.rating_graph import ITEM, USER, Pair
from recbole_ext.models.nmacdr.base import TransferModel, as_coefficients
from recbole_ext.models.rating_model import SolvedRatingModel

from recbole.config import Config
from recbole.data.interaction import Interaction

TwoLambdas = Annotated[list[PositiveFloat], Field(min_length=2, max_length=2)] | Literal["auto"]


class BiasTransferSettings(Settings):
    source_lambdas: TwoLambdas
    target_lambdas: TwoLambdas


class BiasTransfer(TransferModel, SolvedRatingModel):
    """The target's mean, plus the item's bias, plus a fitted multiple of the user's source bias."""

    settings_class = BiasTransferSettings
    multiple: Tensor

    def __init__(self, config: Config, dataset: CrossDomainDataset) -> None:
        super().__init__(config, dataset)
        self.register_buffer("multiple", torch.zeros(()))

    def transfer(self, ids: Pair) -> Tensor:
        return self.target.tables[ITEM][ids[ITEM], 0] + self.multiple * self.source.tables[USER][ids[USER], 0]

    def transferred(self, users: Tensor) -> Tensor:
        return as_coefficients(self.multiple * self.source.tables[USER][users], True)

    def solve(self, validation: Interaction | None) -> float:
        self.factorise_domains()
        source_bias = self.source.tables[USER][self.target_rows.ids[USER], 0]
        unexplained = self.target_rows.targets - self.target.items_of_rows(leave_out=True)[:, 0]
        # A ridge of 1 keeps the multiple small where the source biases say next to nothing.
        self.multiple.copy_(source_bias @ unexplained / (source_bias @ source_bias + 1))
        self.logger.info(f"BiasTransfer's multiple, in standard deviations, is {self.multiple:.3g}.")
        return self.deviation * self.target.training_error()
