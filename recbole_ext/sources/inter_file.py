"""A table of interactions to an .inter file, a row at a time."""

import re
from array import array
from collections.abc import Callable
from functools import lru_cache, partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from recbole_ext.converted import EVENT
from recbole_ext.errors import DataError
from recbole_ext.sources.columns import OPTION_OF, column_key
from recbole_ext.sources.id_column import IdColumn
from recbole_ext.sources.options import ValueOptions
from recbole_ext.sources.table import BadRows, BadValue, Table
from recbole_ext.sources.times import Times
from recbole_ext.sources.values import Numbers, as_text, on_one_line, spelt, without_point
from recbole_ext.time_units import DAY, EARLIEST

_TYPES = {
    "user_id": "token",
    "item_id": "token",
    "rating": "float",
    "timestamp": "float",
    "review": "token_seq",
    EVENT: "token",
}
_REMEDIES = {
    "user_id": "Name the column of the users with --user_column.",
    "item_id": "Name the column of the items with --item_column.",
    "rating": "Pass --rating_column=none to keep the rows without it, or name another column.",
    "timestamp": "Give its --time_format, or pass --time_column=none to keep the rows without it.",
    "review": "Pass --review_column=none to keep the rows without it.",
    EVENT: "Pass --event_column=none to keep the rows without it.",
}
_VISITS = re.compile("session|visit|cookie|device|basket|order|cart")
_EVENTS_TO_BE_TESTED, _KINDS_SHOWN = 3, 8
_YEAR_2100 = 4_102_444_800


class Tally:
    """What is known of the rows that were written. Ids are kept as hashes, in 16 bytes a row."""

    def __init__(self) -> None:
        self.users, self.items = array("q"), array("q")
        self.ranges = {"rating": [inf, -inf], "timestamp": [inf, -inf]}
        self.reviews, self.has_dates = 0, True
        self.kinds_of_event: list[str] = []

    def add(self, fields: list[str], values: list[Any]) -> None:
        self.users.append(hash(values[0]))
        self.items.append(hash(values[1]))
        for place in range(2, len(values)):
            value, bounds = values[place], self.ranges.get(fields[place])
            if bounds is None:
                self.reviews += value != "" and fields[place] == "review"
                continue
            if value < bounds[0]:
                bounds[0] = value
            if value > bounds[1]:
                bounds[1] = value

    def range_of(self, field: str) -> tuple[float, float] | None:
        lowest, highest = self.ranges[field]
        return None if lowest == inf else (lowest, highest)

    def has_user(self, user: str) -> bool:
        place = min(int(self.sorted_users.searchsorted(hash(user))), len(self.sorted_users) - 1)
        return bool(self.sorted_users[place] == hash(user))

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
        self.sorted_users, self.sorted_items = users, items
        self.has_histories = bool(
            (users[_EVENTS_TO_BE_TESTED - 1 :] == users[: 1 - _EVENTS_TO_BE_TESTED]).any()
        )


def write_interactions(
    table: Table, columns: dict[str, str], path: Path, options: ValueOptions, bad: BadRows
) -> Tally:
    """`columns` has the column of each field. Notes go to the table."""
    time_column = columns.get("timestamp", "")
    times = Times(f"The column {time_column!r} of {table.name}", partial(table.values, time_column), options)
    ratings = Numbers(f"The column {columns.get('rating')!r} of {table.name}", options.decimal)
    rating_of = lru_cache(1024)(ratings.rating)
    users, items = IdColumn("user", columns["user_id"]), IdColumn("item", columns["item_id"])
    nobody = {without_point(text.strip()) for text in (options.missing_ids or "").split(",")} - {""}
    kinds: list[str] = []

    @lru_cache(1024)
    def event_of(text: str) -> str:
        kind = on_one_line(text)
        kinds.extend([kind] if kind and len(kinds) < _KINDS_SHOWN else [])
        return kind

    all_readers: dict[str, Callable[[Any], Any]] = {
        "user_id": users.read,
        "item_id": items.read,
        "rating": lambda value: rating_of(as_text(value)),
        "timestamp": times.seconds,
        "review": on_one_line,
        EVENT: lambda value: event_of(as_text(value)),
    }
    fields, names, tally = list(columns), list(columns.values()), Tally()
    readers = [all_readers[field] for field in fields]
    bad.remedies, dropped = {columns[field]: _REMEDIES[field] for field in fields}, 0
    bad.good = lambda: len(tally.users) + dropped
    with path.open("w", encoding="utf-8", newline="\n") as file:
        print(*(f"{field}:{_TYPES[field]}" for field in fields), sep="\t", file=file)
        for place, cells in table.rows(names, bad.add):
            values: list[Any] = []
            try:
                for read, cell in zip(readers, cells, strict=True):
                    values.append(read(cell))
            except BadValue as problem:
                if nobody.isdisjoint(values[:2]):
                    bad.add(place, str(problem), names[len(values)])
                    continue
            if nobody and not nobody.isdisjoint(values[:2]):
                dropped += 1
                continue
            tally.add(fields, values)
            file.write(
                "\t".join([value if isinstance(value, str) else spelt(value) for value in values]) + "\n"
            )
    bad.refuse()
    if not tally.users:
        raise DataError(
            f"{table.name} has no rows that can be read.{bad.listing()}\n{bad.advice() or ''}".strip()
        )
    tally.finish()
    visits = (column for column in table.columns if column not in names and _VISITS.match(column_key(column)))
    table.notes += [
        *times.notes,
        *users.notes(tally.sorted_users, next(visits, None)),
        *items.notes(tally.sorted_items, None),
        *[f"Rows dropped for --missing_ids: {dropped:,}."] * bool(nobody),
        *[f"Warning: most rows were skipped. {advice}" for advice in filter(None, [bad.advice()])],
    ]
    for field in ("rating", "timestamp"):
        if tally.row_count > 1 and len(set(tally.range_of(field) or ())) == 1:
            table.notes.append(
                f"Warning: every row has the same {columns[field]!r}, so that column says nothing. "
                f"Leave it out with --{OPTION_OF[field]}=none."
            )
    if span := tally.range_of("timestamp"):
        tally.has_dates = times.are_dates or span[1] >= EARLIEST
        if (span[0] <= DAY and span[1] >= EARLIEST) or span[1] > _YEAR_2100:
            odd = "after 2100" if span[1] > _YEAR_2100 else "up to 1970"
            table.notes.append(
                f"Warning: {time_column!r} has times {odd}. If they stand for unknown times, remove those "
                "rows, or a split by time puts them at one end."
            )
    tally.kinds_of_event = kinds
    return tally
