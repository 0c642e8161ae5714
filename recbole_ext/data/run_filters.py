"""A run's `val_interval`, for rows that come later."""

import re
from typing import Any

import numpy as np

from recbole_ext.data.sources.table import BadValue
from recbole_ext.data.sources.values import as_number, as_text

# RecBole passes over an interval that is not written so.
_INTERVAL = re.compile(r"([\[(])([^,]*),([^,]*)([\])])")


def _intervals(text: str) -> list[tuple[float, float]]:
    """The first and the last number of each."""
    return [
        (
            np.nextafter(float(found[2]), np.inf) if found[1] == "(" else float(found[2]),
            np.nextafter(float(found[3]), -np.inf) if found[4] == ")" else float(found[3]),
        )
        for part in text.split(";")
        if (found := _INTERVAL.fullmatch(part.strip()))
    ]


class RunFilters:
    def __init__(self, config: Any) -> None:
        self._allowed: dict[str, Any] = {
            field: _intervals(values) if isinstance(values, str) else set(map(str, values))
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
        return number is not None and (not allowed or any(low <= number <= high for low, high in allowed))

    def passing(self, rows: Any) -> np.ndarray:
        """Of a DataFrame of an atomic file's rows."""
        passes = np.ones(len(rows), bool)
        for field in (field for field in self.fields if field in rows):
            allowed = [each for each in rows[field].unique() if self.passes(field, each)]
            passes &= rows[field].isin(allowed).to_numpy()
        return passes
