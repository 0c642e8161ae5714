"""RecBole's Pop, as the yardstick of the protocols' rankings."""

import torch
from torch import Tensor

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.general_recommender.pop import Pop


class CountedPop(Pop):
    """Counts every training event. RecBole counts an item once a batch, and counts sampled negatives too."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        counts = torch.bincount(dataset.inter_feat[self.ITEM_ID], minlength=self.n_items)
        self.item_cnt = counts.unsqueeze(1).to(self.device)
        self.max_cnt = self.item_cnt.amax(dim=0)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        return self.fake_loss.sum() * 0
