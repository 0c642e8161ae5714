"""The baselines that a shop would write in an afternoon."""

from typing import Any, ClassVar, Literal

from pydantic import PositiveFloat
from scipy import sparse

from recbole_ext.common.errors import DataError
from recbole_ext.common.settings import Settings
from recbole_ext.models.blend.model import SignalsAlone
from recbole_ext.ranking.counting import fit_buy_again, fit_recent_pop
from recbole_ext.ranking.goal import Goal
from recbole_ext.ranking.ranker import Ranker

from recbole.config import Config
from recbole.model.abstract_recommender import GeneralRecommender


class CountingSettings(Settings):
    half_life_days: PositiveFloat | Literal["auto"]


class RecentPop(SignalsAlone, GeneralRecommender):
    """Popularity that fades.

    score_i = sum over the events e of item i: 0.5^(age_e / half_life)
    """

    settings_class = CountingSettings
    ignores_order_in_baskets = True
    _fit: ClassVar = staticmethod(fit_recent_pop)

    def __init__(self, config: Config, dataset: Any) -> None:
        super().__init__(config, dataset)
        if not config["protocol"] or dataset.time_field not in dataset.inter_feat:
            raise DataError(
                f"{config['model']} needs the events' times. Use data that have them, and --protocol=rolling."
            )

    def item_features(self, dataset: Any) -> list[sparse.csr_array]:
        return []

    def fit_ranker(self, goal: Goal) -> Ranker:
        days = self.settings.half_life_days
        return self._fit(goal, None if days == "auto" else days)


class BuyAgain(RecentPop):
    """The user's own items by their faded count, and then `RecentPop`."""

    _fit: ClassVar = staticmethod(fit_buy_again)
