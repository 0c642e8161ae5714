"""A caller's ids, and RecBole's numbers for them."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.table import BadValue
from recbole_ext.data.sources.values import as_id, without_point

_LISTED, _LONGEST_QUOTED = 5, 80
# A removed user or item keeps its number, under an id that begins so. No caller can give such an id.
REMOVED = "\0"
FOR_NEW_USERS = "For someone new, give recommend a history, or set its unknown to skip or popular."
FOR_NEW_ITEMS = "Leave it out. If it is new, Blend, ITFR and HARMF take it by update, and others by refit."
FOR_NEW_SOURCE_ITEMS = "A history must be one of the source domain."


class Ids:
    """RecBole's numbers of the users or of the items. `196` and `"196"` are one id."""

    def __init__(self, raw: np.ndarray, kind: str, remedy: str, titles: list[str] | None = None) -> None:
        self.raw, self._kind, self._remedy = raw, kind, remedy
        self.titles = None if titles is None else np.array(titles, dtype=object)

    @cached_property
    def _index(self) -> dict[str, int]:
        return {text: number for number, text in enumerate(self.raw) if number and text[:1] != REMOVED}

    @cached_property
    def present(self) -> np.ndarray:
        """The numbers of all but the padding and the removed."""
        return np.fromiter(self._index.values(), np.int64)

    @property
    def example(self) -> str:
        return next(iter(self._index), "")

    def numbers(self, values: Iterable[Any]) -> np.ndarray:
        ids, numbers = self.look_up(values)
        if unknown := list(dict.fromkeys(ids[place] for place in np.flatnonzero(numbers == 0))):
            raise DataError(
                f"Unknown {self._kind}: {some_of(unknown)}. "
                f"The model knows ids like {self.example!r}. {self._remedy}"
            )
        return numbers

    def look_up(self, values: Iterable[Any]) -> tuple[list[str], np.ndarray]:
        """The ids as text, and their numbers. An unknown id has 0."""
        try:
            ids = list(map(as_id, values := list(values)))
        except BadValue as problem:
            is_blank = str(problem) == "is blank"
            hint = " pandas reads the id NA so, unless it has keep_default_na=False." if is_blank else ""
            raise DataError(f"The id of one {self._kind} {problem}.{hint}") from None
        index = self._index
        numbers = [
            index.get(text) or self._respelt(each, text) for each, text in zip(values, ids, strict=True)
        ]
        return ids, np.array(numbers, np.int64)

    def as_known(self, values: list[Any]) -> tuple[list[str], np.ndarray]:
        """The same, but spelt as the model has them, or as a conversion would."""
        texts, numbers = self.look_up(values)
        pairs = zip(texts, numbers.tolist(), strict=True)
        return [self.raw[number] if number else without_point(text) for text, number in pairs], numbers

    def own_ids(self, values: list[Any]) -> list[str]:
        """For ids that are to be kept."""
        ids, numbers = self.as_known(values)
        self._check_new(compress(values, numbers == 0))
        return ids

    def _check_new(self, values: Iterable[Any]) -> None:
        """A number may have lost the zeros in front of it, and would then become a second id."""
        for number in (value for value in values if not isinstance(value, str)):
            for padded in (known for known in self._index if re.fullmatch(r"0\d+", known)):
                raise DataError(
                    f"The new {self._kind} {number} is given as a number, but the model has ids like "
                    f"{padded!r}. Read the ids as text, with dtype=str in pandas."
                )
            return

    def _respelt(self, value: Any, text: str) -> int:
        """101 and 101.0 are one id. The number 7 also finds 007, since pandas reads that so."""
        whole = without_point(text)
        for spelling in (whole, f"{whole}.0"):
            if spelling in self._index and without_point(spelling) == whole:
                return self._index[spelling]
        return 0 if isinstance(value, str) else self._by_value.get(_number_in(text), 0)

    @cached_property
    def _by_value(self) -> dict[Decimal | None, int]:
        """0 where several ids have the value."""
        numbers: dict[Decimal | None, int] = {None: 0}
        for text, number in self._index.items():
            value = _number_in(text)
            numbers[value] = 0 if value in numbers else number
        return numbers

    def columns(self, numbers: Any, name: str = "item_id") -> dict[str, np.ndarray]:
        """The ids, and their titles if there are any."""
        titles = {} if self.titles is None else {"title": self.titles[np.asarray(numbers)]}
        return {name: self.raw[np.asarray(numbers)], **titles}


def some_of(ids: list[str]) -> str:
    more = f" and {len(ids) - _LISTED:,} more" if len(ids) > _LISTED else ""
    return ", ".join(map(quoted, ids[:_LISTED])) + more


def quoted(value: Any) -> str:
    """For a message, which must stay short whatever the caller gave."""
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTED else f"{text[:_LONGEST_QUOTED]}..."


def listed_ids(values: Any) -> list[Any]:
    """One id or many, as a list."""
    if isinstance(values, dict) or hasattr(values, "columns"):
        raise DataError(f"Ids were given as a {type(values).__name__}. Give one id, a list or a column.")
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]


def _number_in(text: str) -> Decimal | None:
    return Decimal(text) if re.fullmatch(r"[+-]?\d+(\.\d*)?([eE]-?\d{1,3})?", text, re.ASCII) else None
