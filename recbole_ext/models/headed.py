"""A rating model that may have a ranking head."""

from typing import Any, ClassVar

from torch import Tensor

from recbole_ext.models.base import IS_RANKING
from recbole_ext.models.head_serving import HeadScorer
from recbole_ext.models.ranking_head import RankingHead
from recbole_ext.models.rating_model import LeanRatingModel

from recbole.data.interaction import Interaction

_LIVE = "live_head_weights"


class HeadedModel(LeanRatingModel):
    """`predict` gives the head's score in a run that only ranks, and while rankings are tested."""

    head_scorer_class: ClassVar[type[HeadScorer]] = HeadScorer
    head: RankingHead | None

    def add_head(self, dataset: Any, make: Any) -> None:
        """Call it last, so that the ratings' first weights are the same with a head and without."""
        self.head = make() if self.settings.list_readout and self.settings.list_size else None
        self.is_trained_to_rank, self._only_ranks = self.head is not None, dataset.only_ranks

    def prepare_head(self) -> None:
        """Give the head what it takes from the trained ratings."""

    @property
    def has_trained_head(self) -> bool:
        return self.head is not None and (not self.has_ratings or bool(self.head.chosen_epochs))

    @property
    def ranking_head(self) -> RankingHead | None:
        """The head, if its scores are the ones that are asked for now."""
        is_wanted = self._only_ranks if (asked := IS_RANKING.get()) is None else asked
        return self.head if is_wanted and self.has_trained_head else None

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        if (head := self.ranking_head) is not None:
            return head.full_sort_predict(interaction).flatten()
        return super().full_sort_predict(interaction)

    def chosen_settings(self) -> dict[str, Any]:
        """Without ratings, the head's epochs are the run's."""
        if self.head is None or not self.has_ratings or not self.has_trained_head:
            return {}
        return {"list_epochs": int(self.head.chosen_epochs)}

    def other_parameter(self) -> dict[str, Any]:
        return super().other_parameter() | ({} if self.head is None else {_LIVE: self.head.live_weights})

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        values = dict(para or {})
        live = values.pop(_LIVE, [])
        if self.head is not None:
            self.head.live_weights = live
        super().load_other_parameter(values)
