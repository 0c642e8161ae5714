"""The rows and labels that RecBole gives its general and click models, for a model of ratings."""

from dataclasses import replace
from typing import Any

from recbole_ext.common.errors import DataError
from recbole_ext.data.datasets.rating import RatingDataset
from recbole_ext.data.datasets.stock_order import ORDER, StockOrderDataset

from recbole.data.dataset import Dataset


class StockRows(StockOrderDataset, RatingDataset):
    """The model's rating is the label of a click, or the file's rating if it ranks by those, or else 1."""

    def _fill_nan(self) -> None:
        """A blank rating becomes the mean, and gets the label of the mean."""
        Dataset._fill_nan(self)

    def _drop_unused_col(self) -> None:
        ratings = self.inter_feat[self.rating_field]
        super()._drop_unused_col()
        self.set_ratings(ratings)
        if ORDER in self.inter_feat:
            self._del_col(self.inter_feat, ORDER)

    def _supply_ratings(self) -> None:
        rows, is_wanted = self.inter_feat, self.protocol.reads_ratings(self.config)
        if not self.protocol.only_ranks or (is_wanted and self.config["threshold"]):
            self.set_ratings(rows[self.label_field].astype(float))
        elif not is_wanted:
            self.set_ratings(1.0)
            self.has_ratings = False

    def _label_rows(self) -> None:
        """The labels stay RecBole's."""

    def build(self) -> list[Any]:
        parts = super().build()
        labels = parts[0].inter_feat[self.rating_field]
        if not self.protocol.only_ranks and labels.min() == labels.max():
            raise DataError(
                f"Every training row of {self.dataset_name} has the label {labels[0]:g}, so there is nothing "
                "to learn. Set a threshold that parts the rows, or name ranking metrics such as NDCG."
            )
        if not self.protocol.only_ranks and labels.unique().tolist() == [0, 1]:
            for part in (self, *parts):
                part.scale = replace(part.scale, click_rate=labels.mean().item())
        return parts
