"""The fields of users, items and rows as sparse features, for models that have their own tables."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from recbole_ext.data.datasets.exact import ExactDataset
from recbole_ext.layers.rating_graph import Pair
from recbole_ext.models.context import Context

from recbole.data.interaction import Interaction

# Beside USER and ITEM.
ROW = 2


class Fields:
    """A token is one feature, a list of tokens their mean, and a number is standardised. Padding is none."""

    def __init__(self, dataset: ExactDataset, context: Context) -> None:
        self._context = context
        self._ids = dataset.uid_field, dataset.iid_field
        self._counts = dataset.user_num, dataset.item_num
        self._names = [
            [field for field, key in context.keys.items() if key == id_field]
            for id_field in (*self._ids, None)
        ]
        sizes = [max(dataset.num(field), 1) + 1 for field in context.keys]
        self._offsets = dict(zip(context.keys, np.cumsum([0, *sizes[:-1]]).tolist(), strict=True))
        self.size = sum(sizes)
        self._scales: dict[str, tuple[float, float]] = {}
        tables = dataset.user_feat, dataset.item_feat, dataset.inter_feat
        for names, table in zip(self._names, tables, strict=True):
            for field in (field for field in names if table[field].is_floating_point()):
                values = table[field][..., 0][table[field][..., 1] > 0].double()
                spread = values.std(correction=0).item() if len(values) else 0.0
                # A number that RecBole has cut into buckets is 1 throughout.
                self._scales[field] = (values.mean().item(), spread) if spread else (0.0, 1.0)

    def has(self, side: int) -> bool:
        return bool(self._names[side])

    def _everyone(self, side: int) -> Interaction:
        device = next(self._context.buffers()).device
        numbers = torch.arange(self._counts[side], device=device)
        return Interaction({self._ids[side]: numbers, self._ids[1 - side]: 0 * numbers})

    def _features(self, side: int, rows: Interaction | None) -> Pair:
        """For each row, the numbers of its features on this side, and their values. None is everyone."""
        rows = self._context(self._everyone(side) if rows is None else rows)
        numbers, values = [], []
        for field in self._names[side]:
            column = rows[field]
            own = (column[..., 1].long() if field in self._scales else column).view(len(column), -1)
            share = (own > 0) / (own > 0).sum(dim=1, keepdim=True).clamp(min=1)
            if field in self._scales:
                mean, spread = self._scales[field]
                share = share * ((column[..., 0].view(own.shape) - mean) / spread).clamp(-5, 5)
            numbers.append(own + self._offsets[field])
            values.append(share.float())
        return torch.cat(numbers, dim=1), torch.cat(values, dim=1)

    def total(self, side: int, table: Tensor, rows: Interaction | None = None) -> Tensor:
        """For each row, or else each user or item, its features times their rows of `table`."""
        numbers, values = self._features(side, rows)
        return embedding_bag(numbers, table, mode="sum", per_sample_weights=values.to(table.dtype))

    def matrix(self, side: int, rows: Interaction | None = None) -> sparse.csr_array:
        numbers, values = (part.cpu().numpy() for part in self._features(side, rows))
        places = np.arange(len(numbers)).repeat(numbers.shape[1]), numbers.ravel()
        matrix = sparse.csr_array((values.ravel(), places), (len(numbers), self.size))
        matrix.eliminate_zeros()
        return matrix
