"""RecBole's Pop, as the yardstick of the protocols' rankings."""

from math import ceil

import torch
from torch import Tensor

from recbole_ext.common.errors import SettingError

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.general_recommender.pop import Pop


class CountedPop(Pop):
    """Counts every training event. RecBole counts an item once a batch, and counts sampled negatives too."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        counts = torch.bincount(self._counted(dataset.inter_feat, config), minlength=self.n_items)
        self.item_cnt = counts.unsqueeze(1).to(self.device)
        self.max_cnt = self.item_cnt.amax(dim=0)

    def _counted(self, rows: Interaction, config: Config) -> Tensor:
        """The items of all rows, or of the latest `recent_share` of them."""
        if not (share := config["recent_share"]):
            return rows[self.ITEM_ID]
        if config["TIME_FIELD"] not in rows:
            raise SettingError("recent_share needs times. Leave it out, or use data that have them.")
        times = rows[config["TIME_FIELD"]]
        return rows[self.ITEM_ID][times >= times.kthvalue(len(times) + 1 - ceil(share * len(times))).values]

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        return self.fake_loss.sum() * 0
