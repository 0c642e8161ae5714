"""A table of interactions to an .inter file, a row at a time."""

from array import array
from collections.abc import Callable
from functools import lru_cache, partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from recbole_ext.errors import DataError
from recbole_ext.sources.options import ValueOptions
from recbole_ext.sources.table import BadRows, BadValue, Table
from recbole_ext.sources.times import Times
from recbole_ext.sources.values import as_id, as_rating, as_text, on_one_line, spelt

_TYPES = {
    "user_id": "token",
    "item_id": "token",
    "rating": "float",
    "timestamp": "float",
    "review": "token_seq",
}
_EVENTS_TO_BE_TESTED = 3


class Tally:
    """What is known of the rows that were written. Ids are kept as hashes, in 16 bytes a row."""

    def __init__(self) -> None:
        self.users, self.items = array("q"), array("q")
        self.ranges = {"rating": [inf, -inf], "timestamp": [inf, -inf]}
        self.reviews = 0

    def add(self, fields: list[str], values: list[Any]) -> None:
        self.users.append(hash(values[0]))
        self.items.append(hash(values[1]))
        for place in range(2, len(values)):
            value, bounds = values[place], self.ranges.get(fields[place])
            if bounds is None:
                self.reviews += value != ""
                continue
            if value < bounds[0]:
                bounds[0] = value
            if value > bounds[1]:
                bounds[1] = value

    def range_of(self, field: str) -> tuple[float, float] | None:
        lowest, highest = self.ranges[field]
        return None if lowest == inf else (lowest, highest)

    def has_user(self, user: str) -> bool:
        place = min(int(self._sorted_users.searchsorted(hash(user))), len(self._sorted_users) - 1)
        return bool(self._sorted_users[place] == hash(user))

    def finish(self) -> None:
        users, items = np.frombuffer(self.users, np.int64), np.frombuffer(self.items, np.int64)
        pairs = users * 3
        pairs += items
        for hashes in (users, items, pairs):
            hashes.sort()
        self.row_count = len(users)
        self.user_count = 1 + int(np.count_nonzero(users[1:] != users[:-1]))
        self.repeats = int(np.count_nonzero(pairs[1:] == pairs[:-1]))
        self.item_hashes = set(items[np.append(True, items[1:] != items[:-1])].tolist())
        self._sorted_users = users
        self.has_histories = bool(
            (users[_EVENTS_TO_BE_TESTED - 1 :] == users[: 1 - _EVENTS_TO_BE_TESTED]).any()
        )


def write_interactions(
    table: Table, columns: dict[str, str], path: Path, options: ValueOptions, bad: BadRows
) -> Tally:
    """`columns` has the column of each field. Notes go to the table."""
    time_column = columns.get("timestamp", "")
    times = Times(f"The column {time_column!r} of {table.name}", partial(table.values, time_column), options)
    rating_of = lru_cache(1024)(partial(as_rating, decimal=options.decimal))
    all_readers: dict[str, Callable[[Any], Any]] = {
        "user_id": as_id,
        "item_id": as_id,
        "rating": lambda value: rating_of(as_text(value)),
        "timestamp": times.seconds,
        "review": on_one_line,
    }
    fields, names, tally = list(columns), list(columns.values()), Tally()
    readers = [all_readers[field] for field in fields]
    with path.open("w", encoding="utf-8", newline="\n") as file:
        print(*(f"{field}:{_TYPES[field]}" for field in fields), sep="\t", file=file)
        for place, cells in table.rows(names, bad.add):
            values: list[Any] = []
            try:
                for read, cell in zip(readers, cells, strict=True):
                    values.append(read(cell))
            except BadValue as problem:
                bad.add(place, f"{names[len(values)]} {problem}")
                continue
            tally.add(fields, values)
            file.write(
                "\t".join([value if isinstance(value, str) else spelt(value) for value in values]) + "\n"
            )
    bad.refuse()
    if not tally.users:
        raise DataError(f"{table.name} has no rows that can be read.{bad.listing()}")
    table.notes += times.notes
    tally.finish()
    return tally
