"""The single-domain baseline of NMACDR's paper."""

from torch import Tensor

from recbole_ext.data.datasets.cross_domain import CrossDomainDataset
from recbole_ext.models.nmacdr.base import CrossDomainModel
from recbole_ext.models.nmacdr.cmf import CMFSettings
from recbole_ext.models.nmacdr.solved_factors import SolvedFactors
from recbole_ext.models.rating_model import SolvedRatingModel
from recbole_ext.models.serving import History

from recbole.config import Config
from recbole.data.interaction import Interaction


class BasicMF(CrossDomainModel, SolvedRatingModel):
    """A factorisation of the target domain alone. A cold user's vector is the mean of the prior."""

    settings_class = CMFSettings
    settings: CMFSettings

    def __init__(self, config: Config, dataset: CrossDomainDataset) -> None:
        super().__init__(config, dataset)
        settings = self.settings
        self.factors = SolvedFactors(self.target_rows, settings.embedding_size, settings.shrink_to_mean)

    def predict(self, interaction: Interaction) -> Tensor:
        return self.mean + self.deviation * self.factors(self.ids(interaction))

    def fold_in(self, history: History) -> None:
        """A history is one of the source domain, which this model does not read."""

    def solve(self, validation: Interaction | None) -> float:
        self.factorise(self.factors, "lambdas")
        return self.deviation * self.factors.training_error()
