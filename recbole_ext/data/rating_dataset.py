"""RecBole's data set, with ratings and times kept as the file has them."""

import torch

from recbole_ext.data.exact_dataset import ExactDataset, take
from recbole_ext.errors import DataError

from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

# Rows that have this column come after the validation rows, and may use them as history.
AFTER_VALIDATION = "after_validation"


class RatingDataset(ExactDataset):
    """The label is the rating scaled to 0..1, for RecBole's models, which end in a sigmoid.

    If the split is by time, the training part's `later_history` holds the validation rows.
    """

    _all_items: torch.Tensor
    later_history: Interaction | None = None
    earlier_parts: tuple[Interaction, ...] = ()

    def all_items(self) -> torch.Tensor:
        return self._all_items

    def join(self, df: Interaction) -> Interaction:
        """Rows that are made up to be scored, as by `full_sort_topk`, get this part's history too."""
        if AFTER_VALIDATION in self.inter_feat and AFTER_VALIDATION not in df:
            df[AFTER_VALIDATION] = torch.ones(len(df), dtype=torch.bool)
        return super().join(df)

    def shuffle(self) -> None:
        """The order that RecBole draws straight after seeding, whatever has been drawn since."""
        generator = torch.Generator().manual_seed(self.config["seed"])
        self.inter_feat = take(self.inter_feat, torch.randperm(len(self), generator=generator))

    def build(self) -> list["RatingDataset"]:
        parts = super().build()
        if len(parts) != 3:
            raise DataError("benchmark_filename must name three files: for training, validation and testing.")
        train, valid, test = parts
        self._accept_split(parts)
        self.set_field_property(self.label_field, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)
        for part in (self, *parts):
            part._all_items = self.inter_feat[self.iid_field]
            part.inter_feat[self.label_field] = self.scale.to_unit(part.inter_feat[self.rating_field])
        if self.is_split_by_time and len(valid):
            train.later_history = valid.inter_feat
            test.inter_feat[AFTER_VALIDATION] = torch.ones(len(test), dtype=torch.bool)
        valid.earlier_parts = (train.inter_feat,)
        test.earlier_parts = (train.inter_feat, valid.inter_feat)
        self._warn_of_repeats(train, test)
        return [train, valid, test]

    def _warn_of_repeats(self, train: Dataset, test: Dataset) -> None:
        train_pairs, test_pairs = (
            part.inter_feat[self.uid_field] * self.item_num + part.inter_feat[self.iid_field]
            for part in (train, test)
        )
        if repeats := int(torch.isin(test_pairs, train_pairs).sum()):
            self.logger.warning(
                f"Test rows whose user and item are also in a training row: {repeats}. "
                "Set rm_dup_inter to first or last to keep one row for each pair."
            )
