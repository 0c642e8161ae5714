"""Which items a list may hold."""

import re
from logging import getLogger
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.data.ids import Ids, listed_ids, some_of
from recbole_ext.data.item_table import ItemTable
from recbole_ext.errors import SettingError, suggest
from recbole_ext.sources.columns import column_key
from recbole_ext.sources.table import BadValue
from recbole_ext.sources.values import as_number, as_text

_RANGE = re.compile(r"([\[(])\s*([\d.e+-]+|-inf)\s*,\s*([\d.e+-]+|\+?inf)\s*([\])])")
_LABELS_SEARCHED = 2000
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


class Filters:
    def __init__(self, items: Ids, table: ItemTable | None, separator: str) -> None:
        self._items, self._table, self._separator = items, table, separator
        self._indexes: dict[str, dict[str | float, np.ndarray]] = {}

    def allowed(self, items: Any, exclude: Any, where: Any) -> Tensor:
        """A mask of the items that pass all three. Ids that the model does not know are passed over."""
        mask = torch.ones(len(self._items.raw), dtype=torch.bool)
        if items is not None:
            mask = ~mask.index_fill_(0, self._known(items, "items"), False)
        if exclude is not None:
            mask[self._known(exclude, "exclude")] = False
        if where is not None and not isinstance(where, dict):
            raise SettingError(f"where is {where!r}, but must map columns to values: {{'genre': ['Drama']}}.")
        for column, wanted in (where or {}).items():
            mask &= torch.from_numpy(self._having(self._field(column), listed_ids(wanted)))
        return mask

    def _known(self, values: Any, argument: str) -> Tensor:
        ids, numbers = self._items.look_up(listed_ids(values))
        if ids and not numbers.any():
            getLogger().warning(
                f"The model knows none of the ids in {argument}: {some_of(ids)}. "
                f"It knows ids like {self._items.raw[1]!r}."
            )
        return numbers

    def _field(self, column: Any) -> str:
        if self._table is None:
            raise SettingError(
                "This model was saved without its item table, so where has no columns. Filter with items or "
                "exclude, give the table to update, or refit the run."
            )
        if (field := field_named(column, self._table)) is None:
            present = f"It has: {', '.join(self._table)}." if self._table else "Give update a table with it."
            raise SettingError(f"The item table has no column {column!r}, which where names. {present}")
        return field

    def _having(self, field: str, values: list[Any]) -> np.ndarray:
        index, mask = self._index(field), np.zeros(len(self._items.raw), bool)
        for value in values:
            try:
                text = as_text(value)
            except BadValue as problem:
                raise SettingError(f"A value of {field} in where {problem}.") from None
            if (key := _key(text)) in index:
                mask[index[key]] = True
            elif interval := _interval(text):
                for each in (each for each in index if isinstance(each, float) and each in interval):
                    mask[index[each]] = True
            elif labels := [each for each in index if isinstance(each, str) and each][:_LABELS_SEARCHED]:
                getLogger().warning(f"No item has {text!r} in {field}. {suggest(key, labels)}".strip())
            elif isinstance(key, float):
                getLogger().warning(f"No item has {text} in {field}. A range is written as text: '[10,20)'.")
            else:
                raise SettingError(
                    f"{field} holds numbers, but where gives {text!r}. Give one, or a range like [10,20)."
                )
        return mask

    def _index(self, field: str) -> dict[str | float, np.ndarray]:
        """The items under each value. A cell of several values counts under each, and as a whole."""
        if field not in self._indexes:
            assert self._table is not None
            column, places = self._table[field], dict[str | float, list[int]]()
            for item, cell in enumerate(column["cells"]):
                parts = cell.split(self._separator) if column["type"].endswith("_seq") else []
                for key in {_key(text) for text in (cell, *parts)}:
                    places.setdefault(key, []).append(item)
            self._indexes[field] = {key: np.array(items) for key, items in places.items()}
        return self._indexes[field]


def field_named(column: Any, table: ItemTable) -> str | None:
    """A conversion respells the names, and puts `item_` before those that the interactions have too."""
    by_key = {column_key(field): field for field in table}
    return column if column in table else by_key.get(key := column_key(column)) or by_key.get(f"item{key}")


def _key(text: str) -> str | float:
    """Letter case does not count, a conversion joins a label's words by `_`, and 1, 1.0 and true are one."""
    text = "_".join(text.casefold().split())
    # A leading zero marks a code, and a long number may be one that a float would round.
    is_plain = re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?(e[+-]?\d+)?", text)
    number = as_number(text, ".") if is_plain else _TRUTHS.get(text)
    return text if number is None else number


def _interval(text: str) -> pd.Interval | None:
    """As in RecBole's `val_interval`: [10,20) holds 10 and not 20."""
    if not (found := _RANGE.fullmatch(text)):
        return None
    closed = {"[]": "both", "[)": "left", "(]": "right", "()": "neither"}[found[1] + found[4]]
    try:
        return pd.Interval(float(found[2]), float(found[3]), closed)
    except ValueError:
        raise SettingError(f"{text} in where is no range. Write the lower bound first: [10,20).") from None
