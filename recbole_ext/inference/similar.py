"""The items that are most like an item."""

from typing import Any

import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from recbole_ext.inference.lists import SCORES_AT_ONCE
from recbole_ext.inference.top import best_places
from recbole_ext.models.serving import Scorer
from recbole_ext.ranking.links import unit_rows

_LISTS_ONLY_RELATED = 4


class Likeness:
    """Cosines in the space that the model has for its items."""

    def __init__(self, scorer: Scorer) -> None:
        space: Any = scorer.item_space()
        self._items, data = scorer.items, scorer.dataset
        # Before format 4, a list was filled up with unrelated items.
        self._least = 0 if data.format_version >= _LISTS_ONLY_RELATED else -torch.inf
        if not sparse.issparse(space) and not scorer.scores_by_description:
            space = space * ~data.untrained(data.iid_field).unsqueeze(1)
        self._rows: Any = unit_rows(space) if sparse.issparse(space) else normalize(space.float())
        self._columns = sparse.csr_array(self._rows.T) if sparse.issparse(space) else self._rows.T

    def nearest(self, queries: Tensor, k: int, allowed: Tensor) -> pd.DataFrame:
        parts = [(queries[:0], queries[:0], queries[:0], torch.zeros(0))]
        for some in queries.split(max(1, SCORES_AT_ONCE // len(allowed))) if len(queries) else ():
            cosines = self._rows[some.numpy()] @ self._columns
            cosines = torch.from_numpy(cosines.toarray()) if sparse.issparse(cosines) else cosines
            cosines.masked_fill_(~allowed | (cosines <= self._least), -torch.inf)
            cosines[torch.arange(len(some)), some] = -torch.inf
            row, rank, items = best_places(cosines, k)
            parts.append((some[row], rank, items, cosines[row, items]))
        query, rank, items, scores = map(torch.cat, zip(*parts, strict=True))
        columns = {"query_id": self._items.raw[query.numpy()], "rank": rank.numpy() + 1}
        return pd.DataFrame(columns | self._items.columns(items) | {"score": scores.double().numpy()})
