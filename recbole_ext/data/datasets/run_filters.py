"""A run's `val_interval`, for rows that come later."""

from typing import Any

import numpy as np
import pandas as pd

from recbole_ext.data.sources.table import BadValue
from recbole_ext.data.sources.values import as_number, as_text

from recbole.config import Config
from recbole.data.dataset import Dataset

# RecBole's two methods for intervals read nothing of their data set.
_INTERVALS = object.__new__(Dataset)


class RunFilters:
    def __init__(self, config: Config) -> None:
        self._allowed = {
            field: _INTERVALS._parse_intervals_str(values)
            if isinstance(values, str)
            else set(map(str, values))
            for field, values in (config["val_interval"] or {}).items()
        }
        self.fields = list(self._allowed)

    def passes(self, field: str, value: Any, decimal: str | None = None) -> bool:
        """As in the run, a blank passes no filter."""
        allowed, text = self._allowed[field], as_text(value)
        if isinstance(allowed, set):
            return text in allowed
        number = value if isinstance(value, float) else as_number(text, decimal)
        if text and number is None:
            raise BadValue(f"is {text[:40]!r}, but must be a number, which val_interval filters by")
        return number is not None and bool(_INTERVALS._within_intervals(number, allowed))

    def passing(self, rows: pd.DataFrame) -> np.ndarray:
        """Of an atomic file's rows."""
        passes = np.ones(len(rows), bool)
        for field in (field for field in self.fields if field in rows):
            allowed = [each for each in rows[field].unique() if self.passes(field, each)]
            passes &= rows[field].isin(allowed).to_numpy()
        return passes
