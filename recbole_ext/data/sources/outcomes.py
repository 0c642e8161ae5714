"""Which rows of a table are positives."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from recbole_ext.common.errors import DataError
from recbole_ext.common.settings import is_unset
from recbole_ext.data.converted import EVENT, WEIGHT
from recbole_ext.data.sources import shell
from recbole_ext.data.sources.columns import column_key, missing_column, pick
from recbole_ext.data.sources.declined import refusing_place, role_of
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.table import BadValue, Place, Table, where_is
from recbole_ext.data.sources.values import as_number, as_text, text_or_blank


class Outcomes:
    """`columns` are those by which a row can say no. `fields` has the column of each field."""

    def __init__(self, table: Table, fields: dict[str, str], options: ValueOptions) -> None:
        self._table, self._options = table, options
        self._roles = _roles(table, fields, options)
        self.columns = list(self._roles)
        codes = "" if is_unset(options.missing_ratings) or "rating" not in fields else options.missing_ratings
        self._codes = {float(code) for code in str(codes).split(",") if code.strip()}
        self.is_needed = bool(self.columns or self._codes)
        self._counts: Counter[str] = Counter()
        self._unrated = 0
        self._refusing = lru_cache(2**14)(self._refusing_column)

    def is_positive(self, place: Place, cells: Sequence[Any], rating: Any) -> bool:
        if self._codes and self._number(rating) in self._codes:
            self._unrated += 1
            return False
        if (column := self._refusing(*map(text_or_blank, cells))) is None:
            return True
        is_opinion = self._roles[column] == "yes" or "dislike" in column_key(column)
        if is_opinion and self._options.outcome_column is None and self._number(rating):
            raise DataError(
                f"{self._table.name}, {where_is(place)}: the row has a rating, but "
                f"its {column!r} says no. Pass --outcome_column={shell.quote(column)} to set such rows "
                "aside, or --outcome_column=none to keep them as ratings."
            )
        self._counts[column] += 1
        return False

    def _refusing_column(self, *cells: str) -> str | None:
        place = refusing_place(list(self._roles.values()), cells)
        return None if place is None else self.columns[place]

    def _number(self, rating: Any) -> float | None:
        with suppress(BadValue):
            return as_number(as_text(rating), self._options.decimal)
        return None

    def notes(self) -> list[str]:
        notes = [f"Rows set aside for --missing_ratings: {self._unrated:,}."] * bool(self._codes)
        if self._counts:
            counts = ", ".join(f"{count:,} by {column!r}" for column, count in self._counts.most_common())
            notes.append(
                "Rows set aside because they say no, as a return or an impression with no click does: "
                f"{counts}. Pass --outcome_column=none to keep them as positives."
            )
        return notes


def _roles(table: Table, fields: dict[str, str], options: ValueOptions) -> dict[str, str]:
    given = options.outcome_column
    if given is not None and is_unset(given):
        return {}
    kinds = {fields[EVENT]: "kind"} if EVENT in fields else {}
    if given is not None:
        named = {name: pick(table, [column_key(name)], "outcome_column") for name in given.split(",")}
        for name in (name for name, column in named.items() if column is None):
            raise missing_column(table, "outcome_column", name)
        return {
            str(column): kinds.get(str(column)) or role_of(name) or "yes" for name, column in named.items()
        }
    roles = {column: role for column in table.columns if (role := role_of(column))}
    # A flag that is taken as the rating has a meaning for both of its values.
    taken = [
        column
        for field, column in fields.items()
        if field != WEIGHT and (field != "rating" or roles.get(column) in ("yes", "no"))
    ]
    if WEIGHT in fields:
        roles.setdefault(fields[WEIGHT], "count")
    return {
        column: role
        for column, role in roles.items()
        if column not in taken and table.columns.count(column) == 1
    } | kinds
