"""A caller's ids, and RecBole's numbers for them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.errors import DataError
from recbole_ext.sources.table import BadValue
from recbole_ext.sources.values import as_id

_LISTED = 5


class Ids:
    """RecBole's numbers of the users or of the items. `196` and `"196"` are one id."""

    def __init__(self, raw: np.ndarray, kind: str, remedy: str, titles: list[str] | None = None) -> None:
        self.raw, self._kind, self._remedy = raw, kind, remedy
        self.titles = None if titles is None else np.array(titles, dtype=object)
        self._index = pd.Index(raw[1:], dtype=object)

    def numbers(self, values: Iterable[Any]) -> Tensor:
        try:
            ids = list(map(as_id, values))
        except BadValue as problem:
            raise DataError(f"The id of a {self._kind} {problem}.") from None
        numbers = 1 + self._index.get_indexer(pd.Index(ids, dtype=object))
        if unknown := list(dict.fromkeys(ids[place] for place in np.flatnonzero(numbers == 0))):
            more = f" and {len(unknown) - _LISTED:,} more" * (len(unknown) > _LISTED)
            raise DataError(
                f"Unknown {self._kind}: {', '.join(map(repr, unknown[:_LISTED]))}{more}. "
                f"The model knows ids like {self.raw[1]!r}. {self._remedy}"
            )
        return torch.from_numpy(numbers)

    def columns(self, numbers: Tensor, name: str = "item_id") -> dict[str, np.ndarray]:
        """The ids, and their titles if there are any."""
        titles = {} if self.titles is None else {"title": self.titles[numbers.numpy()]}
        return {name: self.raw[numbers.numpy()], **titles}
