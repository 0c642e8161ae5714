"""A column of times, however they are spelt, to seconds since 1970. A time with no zone is UTC."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import islice
from statistics import median_low
from typing import Any

from recbole_ext.errors import DataError, SettingError
from recbole_ext.sources.columns import column_key
from recbole_ext.sources.dates import LONGEST_TIME, SAMPLE, Dates, is_date
from recbole_ext.sources.options import ValueOptions
from recbole_ext.sources.table import BadValue, Reject, Rows, Table
from recbole_ext.sources.values import Numbers, as_text, rounded
from recbole_ext.time_units import DAY, EARLIEST, LATEST, TICKS_A_SECOND, guess_unit

_EXCEL_DAYS_BEFORE_1970 = 25_569
_EXCEL_DAYS_OF_OUR_TIME = 30_000, 60_000
# Numbers that fit one of these may as well be steps or seconds, so the user must say.
_PACKED = ("%Y", "%Y%m", "%y%m%d", "%d%m%y", "%m%d%y", "%m%Y", "%Y%j", "%y%m%d%H%M", "%y%m%d%H%M%S")
_YEARS = range(1900, 2101)
_MOST, _MOST_YEARS = 0.9, 100
_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+\d\d", re.IGNORECASE)


class Times:
    """What one value leaves open, a number's unit or a date's order, is settled for the whole column."""

    def __init__(self, where: str, values: Callable[[], Iterator[Any]], options: ValueOptions) -> None:
        self._where, self._values, self._options = where, values, options
        self.notes: list[str] = []
        self._numbers = Numbers(where, options.decimal)
        self._dates = Dates(where, self._texts, options.date_order, self.notes)
        self._of_date = lru_cache(2**16)(self._read_date)
        if options.time_format and not re.search("%[YyGcx]", options.time_format):
            raise SettingError(f"--time_format is {options.time_format!r}, which has no year. Add %Y or %y.")

    @property
    def are_dates(self) -> bool:
        return self._unit not in TICKS_A_SECOND

    def seconds(self, value: Any) -> float:
        text = as_text(value)
        if not text:
            raise BadValue("is blank")
        if self._unit == "date":
            return self._of_date(text)
        if (number := self._number(text)) is None:
            raise BadValue(f"is {text[:40]!r}, but must be a number, as most of the column's times are")
        return self._of_number(number)

    def _number(self, text: str) -> float | None:
        if text.isascii() and text.isdigit() and len(text) < LONGEST_TIME:
            return int(text)
        if text[4:5] == "-":
            return None
        if _ROUNDED.fullmatch(text):
            raise rounded(text)
        return self._numbers.read(text)

    def _texts(self) -> Iterator[str]:
        for value in self._values():
            with suppress(BadValue):
                if text := as_text(value):
                    yield text.removesuffix(".0") if text[:-2].isdigit() else text

    @cached_property
    def _unit(self) -> str:
        """Or `date`, if the column holds written dates."""
        if self._options.time_format:
            return "date"
        sample = list(islice(self._texts(), SAMPLE))
        numbers = [(text, number) for text in sample if (number := self._number_or_none(text)) is not None]
        written = [text for text in sample if is_date(text)]
        if self._options.time_unit:
            written = [text for text in written if not text.isdigit()]
        packed = [text for text in written if text.isdigit()]
        if packed and 2 * len(packed) > len(numbers):
            self.notes.append(f"Times like {packed[0]} were read as dates. --time_unit overrides that.")
            return "date"
        if len(numbers) <= len(written) - len(packed):
            return "s" if any(map(_ROUNDED.fullmatch, sample)) else "date"
        return self._options.time_unit or self._unit_of(median_low(abs(number) for _, number in numbers))

    def _number_or_none(self, text: str) -> float | None:
        with suppress(BadValue):
            return self._number(text)
        return None

    def _unit_of(self, typical: float) -> str:
        if _EXCEL_DAYS_OF_OUR_TIME[0] < typical < _EXCEL_DAYS_OF_OUR_TIME[1]:
            raise DataError(
                f"{self._where} has values like {typical}, which may be a spreadsheet's dates. "
                "Pass --time_unit=excel if they are, or --time_unit=s if they are seconds."
            )
        # The start of a sorted file may have too few values to tell, so a suspicion is checked on more.
        if not EARLIEST < typical < 2e9 and _packed_formats(set(islice(self._texts(), SAMPLE))):
            layouts, order = _packed_formats(_distinct(self._texts())), self._options.date_order or ""
            if layouts := [each for each in layouts if order in each.replace("%", "")] or layouts:
                flags = " or ".join(f"--time_format={layout}" for layout in layouts)
                raise DataError(
                    f"{self._where} has values like {typical}, which may be dates. Pass their format, such "
                    f"as {flags}, if they are, or --time_unit=s if they are steps or seconds."
                )
        unit = guess_unit(typical)
        if unit != "s":
            self.notes.append(f"Times were read in {unit}. --time_unit overrides that.")
        return unit

    def _of_number(self, number: float) -> float:
        unit = self._unit
        if unit in TICKS_A_SECOND:
            seconds = number / TICKS_A_SECOND[unit]
        else:
            seconds = round((number - _EXCEL_DAYS_BEFORE_1970 * (unit == "excel")) * DAY, 3)
        too_early = unit != "s" and not self._options.time_unit and 0 < seconds < EARLIEST
        if too_early or not -LATEST / 2 < seconds < LATEST:
            raise BadValue(
                f"is {number}, which is no likely time in {unit}. Use one unit, or give --time_unit"
            )
        return float(seconds)

    def _read_date(self, text: str) -> float:
        text, layout = text.removesuffix(".0") if text[:-2].isdigit() else text, self._options.time_format
        moment = _by_format(text, layout) if layout else self._dates.read(text)
        if moment is None:
            raise BadValue(f"is {text[:40]!r}, but must be {layout}, as --time_format says")
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _by_format(text: str, layout: str) -> datetime | None:
    with suppress(ValueError, re.error):
        if text.isdigit() and (full := f"{datetime(2000, 10, 10):{layout}}").isdigit() and "%f" not in layout:
            # strptime would take 1042021 for 10 April, where a spreadsheet has dropped the 0 of 01.
            text = text.zfill(len(full)) if len(text) == len(full) - 1 else text * (len(text) == len(full))
        return datetime.strptime(text[: LONGEST_TIME + 1], layout)
    return None


def _packed_formats(texts: set[str]) -> list[str]:
    """Those that nearly all the texts fit."""

    def fits(layout: str) -> bool:
        moments = (_by_format(text.partition(".")[0] if layout == "%Y" else text, layout) for text in texts)
        years = [moment.year for moment in moments if moment and moment.year in _YEARS]
        # Consecutive steps end in every pair of digits, and the years of a log do not.
        return len(years) >= _MOST * len(texts) and (layout == "%Y" or len(set(years)) < _MOST_YEARS)

    longest = max(map(len, texts))
    return [
        layout
        for layout in _PACKED
        if (layout == "%Y" or longest == len(f"{datetime(2000, 10, 10):{layout}}")) and fits(layout)
    ]


def _distinct(texts: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for text in texts:
        found.add(text)
        if len(found) == SAMPLE:
            break
    return found


def with_order(table: Table, name: str) -> Table:
    """With a further column, which counts the rows."""

    def rows(columns: Sequence[str], reject: Reject) -> Rows:
        own = [column for column in columns if column != name]
        for number, (place, cells) in enumerate(table.rows(own or table.columns[:1], reject), 1):
            values = iter(cells)
            yield place, [str(number) if column == name else next(values) for column in columns]

    return Table(table.name, [*table.columns, name], rows, table.notes)


def with_time_of_day(table: Table, day: str) -> Table:
    """If a column `time` holds times of day, they are joined to the column `day`."""
    clock = next((column for column in table.columns if column_key(column) == "time" and column != day), None)
    if clock is None or not re.match(r"\d\d?:\d\d", str(next(filter(None, table.values(clock)), ""))):
        return table

    def rows(columns: Sequence[str], reject: Reject) -> Rows:
        for place, (*cells, time) in table.rows([*columns, clock], reject):
            yield (
                place,
                [
                    f"{cell} {time}" if name == day else cell
                    for name, cell in zip(columns, cells, strict=True)
                ],
            )

    table.notes.append(f"The times of day in {clock!r} were joined to {day!r}.")
    return Table(table.name, [column for column in table.columns if column != clock], rows, table.notes)
