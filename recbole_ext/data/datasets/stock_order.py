"""RecBole's order in time, for data sets that keep the exact times."""

from typing import Any

from recbole_ext.data.datasets.exact import ExactDataset
from recbole_ext.data.datasets.rows import take

from recbole.data.dataset import Dataset
from recbole.utils import FeatureSource, FeatureType

# The time as RecBole has it: perhaps normalised, and in 32 bits.
ORDER = "recbole_time"


class StockOrderDataset(ExactDataset):
    """With no protocol, the rows are sorted and cut as RecBole's own are. Rounding decides their ties."""

    def _normalize(self) -> None:
        if self.config["protocol"]:
            super()._normalize()
            return
        exact = self.inter_feat.filter(self.exact_fields).copy()
        Dataset._normalize(self)
        if self.has_times:
            self.inter_feat[ORDER] = self.inter_feat[self.time_field]
            self.set_field_property(ORDER, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)
        self.inter_feat[exact.columns] = exact

    def sort(self, by: str | list[str], ascending: bool = True) -> None:
        for field in reversed([by] if isinstance(by, str) else by):
            key = ORDER if field == self.time_field and ORDER in self.inter_feat else field
            order = self.inter_feat[key].argsort(stable=True, descending=not ascending)
            self.inter_feat = take(self.inter_feat, order)

    def time_based_split(self, ratios: list[float], group_by: str) -> list[Any]:
        rounded = self.copy(self.inter_feat)
        rounded.time_field = ORDER
        parts = Dataset.time_based_split(rounded, ratios, group_by)
        return [self.copy(part.inter_feat) for part in parts]
