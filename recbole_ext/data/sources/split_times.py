"""Times that no single column holds: those in several columns, and the order of the rows."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from recbole_ext.common.settings import is_unset
from recbole_ext.data.sources.columns import column_key, wanted_names
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.table import Reject, Rows, Table
from recbole_ext.data.sources.values import as_text, is_list

_OF_A_DAY, _OF_A_CLOCK = ("year", "month", "day"), ("hour", "minute", "second")


def with_order(table: Table, name: str) -> Table:
    """With a further column, which counts the rows."""
    return _with_column(table, name, [], lambda number, cells: str(number))


def with_joined_time(table: Table, options: ValueOptions) -> tuple[Table, ValueOptions]:
    """A year, a month and a day become one column, and a time of day joins its date."""
    given = options.time_column
    if given is not None and is_unset(given):
        return table, options
    by_key = {column_key(column): column for column in reversed(table.columns)}
    whole = next((by_key[name] for name in wanted_names("timestamp", given) if name in by_key), None)
    if whole and column_key(whole).endswith("date"):
        day, prefix = [whole], column_key(whole).removesuffix("date")
    elif (whole and not _holds_clocks(table, whole)) or (given and not whole):
        return table, options
    else:
        prefixes = (key.removesuffix("year") for key in by_key if key.endswith("year"))
        complete = [each for each in prefixes if all(each + part in by_key for part in _OF_A_DAY)]
        if len(complete) != 1:
            return table, options
        (prefix,) = complete
        day = [by_key[prefix + part] for part in _OF_A_DAY]
    clock = _clock_columns(table, by_key, prefix)
    if len(day + clock) == 1:
        return table, options
    name = "+".join(day)

    def spell(number: int, cells: Sequence[Any]) -> str:
        texts = list(map(_text, cells))
        # A workbook gives a date as its midnight, and a date column may have the time of day already.
        texts[0] = texts[0].removesuffix(" 00:00:00")
        if ":" in texts[0]:
            return texts[0]
        return f"{_date(texts[: len(day)])} {_clock(texts[len(day) :])}".strip()

    table.notes.append(f"Each time was joined from {', '.join(map(repr, day + clock))}.")
    return _with_column(table, name, day + clock, spell), options.model_copy(update={"time_column": name})


def _first(table: Table, column: str) -> str:
    return next(filter(None, map(_text, table.values(column))), "")


def _holds_clocks(table: Table, column: str) -> bool:
    return column_key(column).endswith("time") and bool(re.match(r"\d\d?:\d\d", _first(table, column)))


def _clock_columns(table: Table, by_key: dict[str, str], prefix: str) -> list[str]:
    for start in dict.fromkeys((prefix, "")):
        if (column := by_key.get(f"{start}time")) and _holds_clocks(table, column):
            return [column]
        if start + _OF_A_CLOCK[0] in by_key and re.fullmatch(r"\d\d?", _first(table, by_key[f"{start}hour"])):
            parts = _OF_A_CLOCK if f"{start}minute" in by_key else _OF_A_CLOCK[:1]
            return [by_key[start + part] for part in parts if start + part in by_key]
    return []


def _date(parts: list[str]) -> str:
    if len(parts) == 1 or not any(parts):
        return parts[0]
    year, month, day = parts
    return f"{year}-{month:0>2}-{day:0>2}" if month.isdigit() else f"{day} {month} {year}"


def _clock(parts: list[str]) -> str:
    if not parts or not parts[0].isdigit():
        return "".join(parts[:1])
    return ":".join(f"{part:0>2}" for part in [*parts, "0"][: max(2, len(parts))])


def _text(cell: Any) -> str:
    """A cell of another type makes a time that cannot be read, and so a bad row."""
    return str(cell) if is_list(cell) or isinstance(cell, dict | bytes) else as_text(cell).removesuffix(".0")


def _with_column(table: Table, name: str, parts: list[str], spell: Callable[..., str]) -> Table:
    """The column `name` replaces the columns `parts`. `spell` gets a row's number, and its cells in those."""

    def rows(columns: Sequence[str], reject: Reject) -> Rows:
        own = [column for column in columns if column != name]
        for number, (place, cells) in enumerate(table.rows(own + parts or table.columns[:1], reject), 1):
            new, values = spell(number, cells[len(own) :]), iter(cells)
            yield place, [new if column == name else next(values) for column in columns]

    kept = [column for column in table.columns if column not in parts]
    return Table(table.name, [*kept, name], rows, table.notes)
