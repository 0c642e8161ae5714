"""The closed-form yardstick of the sequential models."""

from typing import Any

from pydantic import PositiveInt
from scipy import sparse

from recbole_ext.models.blend.model import SignalsAlone, SignalSettings

from recbole.model.abstract_recommender import SequentialRecommender


class RidgeSettings(SignalSettings):
    MAX_ITEM_LIST_LENGTH: PositiveInt


class FadedRidge(SignalsAlone, SequentialRecommender):
    """A ridge regression from the faded history to the items that come next.

    x = the history, in which older events weigh less, at unit length
    W = (X'X + lambda I)^-1 X'Y                 score = x W, blended with EASE, neighbours and popularity
    """

    settings_class = RidgeSettings
    learns_at_cuts = False

    def item_features(self, dataset: Any) -> list[sparse.csr_array]:
        return []
