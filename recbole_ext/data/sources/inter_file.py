"""A table of interactions to an .inter file, a row at a time."""

import re
from array import array
from collections import Counter
from dataclasses import replace
from itertools import islice
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from recbole_ext.common.errors import DataError
from recbole_ext.common.time_units import DAY, EARLIEST
from recbole_ext.data.converted import BASKET, DECLINED, EVENT, WEIGHT
from recbole_ext.data.sources.cancelling import cancel_returned
from recbole_ext.data.sources.columns import OPTION_OF, column_key
from recbole_ext.data.sources.declined import unrated_codes
from recbole_ext.data.sources.events import EventReader
from recbole_ext.data.sources.id_column import count_distinct
from recbole_ext.data.sources.log_shape import LogShape
from recbole_ext.data.sources.table import BadRows
from recbole_ext.data.sources.values import spelt

_TYPES = {
    "user_id": "token",
    "item_id": "token",
    "rating": "float",
    "timestamp": "float",
    "review": "token_seq",
    EVENT: "token",
    WEIGHT: "float",
    BASKET: "token",
}
_VISITS = re.compile("session|visit|cookie|device|basket|order|cart")
_EVENTS_TO_BE_TESTED, _KINDS_SHOWN, _LEVELS_COUNTED = 3, 8, 5000
_YEAR_2100 = 4_102_444_800


class Tally:
    """What is known of the rows that were written. Ids are kept as hashes, so a row takes 24 bytes."""

    def __init__(self) -> None:
        self.users, self.items = array("q"), array("q")
        self.times, self.has_orders = array("d"), False
        # The rows that are in the same order as the row before.
        self._further_lines, self._last_basket = 0, ""
        self.ranges = {"rating": [inf, -inf], "timestamp": [inf, -inf]}
        self.reviews, self.has_dates = 0, True
        self.kinds_of_event: dict[str, None] = {}
        self.levels: Counter[float] = Counter()

    def add(self, fields: list[str], values: list[Any]) -> None:
        self.users.append(hash(values[0]))
        self.items.append(hash(values[1]))
        for place in range(2, len(values)):
            value, bounds = values[place], self.ranges.get(fields[place])
            if bounds is None:
                if fields[place] == "review":
                    self.reviews += value != ""
                elif fields[place] == BASKET:
                    self.has_orders = True
                    self._further_lines += value == self._last_basket != ""
                    self._last_basket = value
                elif fields[place] == EVENT and value and len(self.kinds_of_event) < _KINDS_SHOWN:
                    self.kinds_of_event[value] = None
                continue
            if fields[place] == "rating" and len(self.levels) < _LEVELS_COUNTED:
                self.levels[value] += 1
            if fields[place] == "timestamp":
                self.times.append(value)
            if value < bounds[0]:
                bounds[0] = value
            if value > bounds[1]:
                bounds[1] = value

    def range_of(self, field: str) -> tuple[float, float] | None:
        lowest, highest = self.ranges[field]
        return None if lowest == inf else (lowest, highest)

    def finish(self) -> None:
        users, items = np.frombuffer(self.users, np.int64), np.frombuffer(self.items, np.int64)
        self.shape = None
        if self.times:
            kinds = tuple(dict.fromkeys(kind.casefold() for kind in self.kinds_of_event))
            shape = LogShape.of(users, np.frombuffer(self.times), self.has_orders, kinds)
            self.shape = replace(
                shape, basket_share=max(shape.basket_share, self._further_lines / len(users))
            )
        self.times = array("d")
        pairs = users * 3
        pairs += items
        for hashes in (users, items, pairs):
            hashes.sort()
        self.row_count, self.repeats = len(pairs), len(pairs) - count_distinct(pairs)
        self.hashes = {"user": users, "item": items}
        lag = _EVENTS_TO_BE_TESTED - 1
        self.has_histories = bool((users[lag:] == users[:-lag]).any())


def write_interactions(reader: EventReader, path: Path, bad: BadRows) -> Tally:
    """The rows that say no go to a file beside `path`. Notes go to the table."""
    table, fields, tally = reader.table, list(reader.columns), Tally()
    aside = path.with_suffix(DECLINED)
    with (
        path.open("w", encoding="utf-8", newline="\n") as positives,
        aside.open("w", encoding="utf-8", newline="\n") as others,
    ):
        for file in (positives, others):
            print(*(f"{field}:{_TYPES[field]}" for field in fields), sep="\t", file=file)
        for _, values, _, is_positive in reader.events(bad):
            if is_positive:
                tally.add(fields, values)
            cells = [
                each if isinstance(each, str) else "" if each is None else spelt(each) for each in values
            ]
            (positives if is_positive else others).write("\t".join(cells) + "\n")
    if len(tally.users) == reader.good:
        aside.unlink()
    if not tally.users:
        advice = " ".join(reader.outcomes.notes()) or bad.advice() or ""
        problem = "only rows that say no" if reader.good else "no rows that can be read"
        raise DataError(f"{table.name} has {problem}.{bad.listing()}\n{advice}".strip())
    _refuse_codes(reader, tally)
    whole, partly = cancel_returned(path, fields) if aside.is_file() and "rating" not in fields else (0, 0)
    if whole or partly:
        table.notes.append(f"Purchases that a return cancels: {whole:,}. Partly returned: {partly:,}.")
    if whole and not (tally := _tally_of(path, fields)).users:
        raise DataError(
            f"Every purchase in {table.name} was returned, so no row is left. Check its quantities."
        )
    tally.finish()
    if span := tally.range_of("timestamp"):
        tally.has_dates = reader.times.are_dates or span[1] >= EARLIEST
    table.notes += [*reader.notes(), *_warnings(reader, tally)]
    table.notes += [f"Warning: most rows were skipped. {advice}" for advice in filter(None, [bad.advice()])]
    return tally


def _tally_of(path: Path, fields: list[str]) -> Tally:
    tally = Tally()
    with path.open(encoding="utf-8", newline="\n") as lines:
        for line in islice(lines, 1, None):
            cells = zip(fields, line[:-1].split("\t"), strict=True)
            tally.add(fields, [float(cell) if field == "timestamp" else cell for field, cell in cells])
    return tally


def _refuse_codes(reader: EventReader, tally: Tally) -> None:
    if reader.options.missing_ratings is not None or not (codes := unrated_codes(tally.levels)):
        return
    rows, named = sum(tally.levels[code] for code in codes), " or ".join(map(spelt, codes))
    raise DataError(
        f"In the column {reader.columns['rating']!r} of {reader.table.name}, {named} "
        f'looks like a code for "not rated" ({rows:,} of {len(tally.users):,} rows). Pass '
        f"--missing_ratings={','.join(map(spelt, codes))} to set those rows aside, or --missing_ratings=none "
        "if it is a real rating."
    )


def _warnings(reader: EventReader, tally: Tally) -> list[str]:
    columns = reader.columns
    read = [column for field, column in columns.items() if field != BASKET]
    unread = (column for column in reader.table.columns if column not in read)
    visit = next((column for column in unread if _VISITS.match(column_key(column))), None)
    notes = reader.ids["user_id"].notes(tally.hashes["user"], visit)
    notes += reader.ids["item_id"].notes(tally.hashes["item"], None)
    for field in ("rating", "timestamp"):
        if tally.row_count > 1 and len(set(tally.range_of(field) or ())) == 1:
            notes.append(
                f"Warning: every row has the same {columns[field]!r}, so that column says nothing. "
                f"Leave it out with --{OPTION_OF[field]}=none."
            )
    span = tally.range_of("timestamp")
    if span and ((span[0] <= DAY and span[1] >= EARLIEST) or span[1] > _YEAR_2100):
        odd = "after 2100" if span[1] > _YEAR_2100 else "up to 1970"
        notes.append(
            f"Warning: {columns['timestamp']!r} has times {odd}. If they stand for unknown times, remove "
            "those rows, or a split by time puts them at one end."
        )
    return notes
