"""The items that are most like an item."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from recbole_ext.inference.lists import SCORES_AT_ONCE
from recbole_ext.inference.top import best_places
from recbole_ext.lists.links import unit_rows
from recbole_ext.models.serving import Scorer


class Likeness:
    """Cosines in the space that the model has for its items."""

    def __init__(self, scorer: Scorer) -> None:
        space: Any = scorer.item_space()
        self._items = scorer.items
        self._rows: Any = unit_rows(space) if sparse.issparse(space) else normalize(space.float())
        self._columns = sparse.csr_array(self._rows.T) if sparse.issparse(space) else self._rows.T

    def nearest(self, queries: Tensor, k: int, allowed: Tensor) -> pd.DataFrame:
        parts = [(queries[:0], queries[:0], queries[:0], torch.zeros(0))]
        for some in queries.split(max(1, SCORES_AT_ONCE // len(allowed))) if len(queries) else ():
            cosines = self._rows[some.numpy()] @ self._columns
            cosines = torch.from_numpy(cosines.toarray()) if sparse.issparse(cosines) else cosines
            cosines.masked_fill_(~allowed, -torch.inf)[torch.arange(len(some)), some] = -torch.inf
            row, rank, items = best_places(cosines, k)
            parts.append((some[row], rank, items, cosines[row, items]))
        query, rank, items, scores = map(torch.cat, zip(*parts, strict=True))
        columns = {"query_id": self._items.raw[query.numpy()], "rank": rank.numpy() + 1}
        return pd.DataFrame(
            columns | self._items.columns(items) | {"score": scores.numpy().astype(np.float64)}
        )
