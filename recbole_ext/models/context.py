"""The fields of users, items and rows that a context-aware model reads."""

import torch
from torch import nn

from recbole_ext.data.datasets.exact import ExactDataset

from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType


def context_fields(dataset: ExactDataset) -> list[str]:
    """As in RecBole, a number counts only if `numerical_features` names it."""
    tables = dataset.user_feat, dataset.item_feat, dataset.inter_feat
    loaded = {field for table in tables if table is not None for field in table}
    tokens = dataset.fields([FeatureType.TOKEN, FeatureType.TOKEN_SEQ], list(FeatureSource))
    usable = {*tokens, *(dataset.config["numerical_features"] or [])} - {dataset.uid_field, dataset.iid_field}
    return [field for field in dataset.field2type if field in usable and field in loaded]


class Context(nn.Module):
    """Completes rows: it looks up the fields of their users and items, and leaves unknown ones as padding."""

    def __init__(self, dataset: ExactDataset, fields: list[str]) -> None:
        super().__init__()
        self._user = dataset.uid_field
        # For each field, the id that it is looked up by. A row's own field has none.
        self.keys: dict[str, str | None] = {}
        for number, field in enumerate(fields):
            tables = {dataset.uid_field: dataset.user_feat, dataset.iid_field: dataset.item_feat}
            key = next((key for key, table in tables.items() if table is not None and field in table), None)
            values = tables[key][field] if key else torch.zeros_like(dataset.inter_feat[field][:1])
            self.keys[field] = key
            self.register_buffer(f"field_{number}", values, persistent=False)

    def forward(self, rows: Interaction) -> Interaction:
        columns = dict(rows.interaction)
        for number, (field, key) in enumerate(self.keys.items()):
            if key or field not in columns:
                values = self.get_buffer(f"field_{number}")
                columns[field] = values[rows[key] if key else torch.zeros_like(rows[self._user])]
        return Interaction(columns)

    def without_row_fields(self, rows: Interaction) -> Interaction:
        return Interaction({field: rows[field] for field in rows.columns if field not in self.keys})
