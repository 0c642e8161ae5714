"""Which items a list may hold."""

from logging import getLogger
from typing import Any

import numpy as np

from recbole_ext.common.errors import SettingError
from recbole_ext.data.ids import Ids, listed_ids, quoted, some_of
from recbole_ext.data.item_columns import ItemTable
from recbole_ext.data.sources.columns import column_key
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.runtime.column_index import ColumnIndex
from recbole_ext.runtime.conditions import Condition, read_condition, refuse_sign_in
from recbole_ext.runtime.scales import TRUTHS

# A search for similar labels is slow, so one call makes only so many.
_MOST_HINTS = 3


class Filters:
    """The options of the `conversion` settle how to read the table's dates, where the cells do not."""

    def __init__(
        self, items: Ids, table: ItemTable | None, separator: str, conversion: dict[str, Any] | None = None
    ) -> None:
        self._items, self._table, self._separator = items, table, separator
        kept = conversion or {}
        self._options = ValueOptions.given({key: kept.get(key) for key in ("date_order", "time_format")})
        self._indexes: dict[str, ColumnIndex] = {}

    def allowed(self, items: Any, exclude: Any, where: Any) -> np.ndarray:
        """A mask of the items that pass all three. Ids that the model does not know are passed over."""
        mask = np.full(len(self._items.raw), items is None)
        if items is not None:
            mask[self._known(items, "items")] = True
        if exclude is not None:
            mask[self._known(exclude, "exclude")] = False
        if where is not None and not isinstance(where, dict):
            raise SettingError(
                f"where is {quoted(where)}, but must map columns to values: {{'genre': ['Drama']}}."
            )
        hinted: set[str] = set()
        for column, wanted in (where or {}).items():
            field = self.field(column, "where")
            mask &= self._meeting(field, read_condition(field, wanted), hinted)
        return mask

    def _known(self, values: Any, argument: str) -> np.ndarray:
        ids, numbers = self._items.look_up(listed_ids(values))
        if ids and not numbers.any():
            getLogger().warning(
                f"The model knows none of the ids in {argument}: {some_of(ids)}. "
                f"It knows ids like {self._items.example!r}."
            )
        return numbers

    def field(self, column: Any, argument: str) -> str:
        if self._table is None:
            raise SettingError(
                f"This model was saved without its item table, so {argument} has no columns. Filter with "
                "items or exclude, give the table to update, or refit the run."
            )
        if column not in self._table and argument == "where":
            refuse_sign_in(column)
        if (field := field_named(column, self._table)) is None:
            present = f"It has: {', '.join(self._table)}." if self._table else "Give update a table with it."
            raise SettingError(
                f"The item table has no column {quoted(column)}, which {argument} names. {present}"
            )
        return field

    def _meeting(self, field: str, condition: Condition, hinted: set[str]) -> np.ndarray:
        index, mask = self.index(field), np.ones(len(self._items.raw), bool)
        absent: list[str] = []
        if condition.any_of is not None:
            mask, absent = index.having(condition.any_of)
        if condition.none_of:
            having, missing = index.having(condition.none_of)
            mask &= ~having
            # That nothing is hidden today is no slip of the pen.
            absent += [text for text in missing if text and text.lower() not in TRUTHS]
        if condition.bounds:
            mask &= index.within(condition.bounds)
        if absent:
            hint = index.hint_for(absent[0]) if field not in hinted and len(hinted) < _MOST_HINTS else ""
            hinted.add(field)
            getLogger().warning(f"No item has {some_of(absent)} in {field}. {hint}".strip())
        return mask

    def index(self, field: str) -> ColumnIndex:
        if field not in self._indexes:
            assert self._table is not None
            self._indexes[field] = ColumnIndex(field, self._table[field], self._separator, self._options)
        return self._indexes[field]


def field_named(column: Any, table: ItemTable) -> str | None:
    """A conversion respells the names, and puts `item_` before those that the interactions have too."""
    by_key = {column_key(field): field for field in table}
    return column if column in table else by_key.get(key := column_key(column)) or by_key.get(f"item{key}")
