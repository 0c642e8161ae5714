"""A column of times, however they are spelt, to seconds since 1970. A time with no zone is UTC."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import islice
from statistics import median_low
from typing import Any

from recbole_ext.common.errors import DataError, SettingError
from recbole_ext.common.time_units import DAY, EARLIEST, LATEST, TICKS_A_SECOND, guess_unit
from recbole_ext.data.sources.dates import LONGEST_TIME, SAMPLE, Dates, is_date
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.table import BadValue
from recbole_ext.data.sources.values import Numbers, as_text, rounded, text_or_blank

_EXCEL_DAYS_BEFORE_1970 = 25_569
_EXCEL_DAYS_OF_OUR_TIME = 30_000, 60_000
# Numbers that fit one of these may as well be steps or seconds, so the user must say.
_PACKED = ("%Y", "%Y%m", "%y%m%d", "%d%m%y", "%m%d%y", "%m%Y", "%Y%j", "%y%m%d%H%M", "%y%m%d%H%M%S")
_YEARS, _ALL_DIGITS = range(1900, 2101), datetime(2000, 10, 10)
_MOST, _MOST_YEARS = 0.9, 100
_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+\d\d", re.IGNORECASE)


class Times:
    """What one value leaves open, a number's unit or a date's order, is settled for the whole column."""

    def __init__(self, where: str, values: Callable[[], Iterator[Any]], options: ValueOptions) -> None:
        self._where, self._values, self._options = where, values, options
        self.notes: list[str] = []
        self._numbers = Numbers(where, options.decimal)
        self.dates = Dates(where, self._texts, options.date_order, self.notes)
        self._of_date = lru_cache(2**16)(self._read_date)
        if options.time_format and not re.search("%[YyGcx]", options.time_format):
            raise SettingError(f"--time_format is {options.time_format!r}, which has no year. Add %Y or %y.")

    @property
    def are_dates(self) -> bool:
        return self._unit not in TICKS_A_SECOND

    @property
    def are_numbers(self) -> bool:
        return self._unit != "date"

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
        return map(_without_point, filter(None, map(text_or_blank, self._values())))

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
        if not EARLIEST < typical < 2e9 and _packed_formats(islice(self._texts(), SAMPLE)):
            layouts, order = _packed_formats(self._texts()), self._options.date_order or ""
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
        text, layout = _without_point(text), self._options.time_format
        moment = by_format(text, layout) if layout else self.dates.read(text)
        if moment is None:
            raise BadValue(f"is {text[:40]!r}, but must be {layout}, as --time_format says")
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _without_point(text: str) -> str:
    return text.removesuffix(".0") if text[:-2].isdigit() else text


def by_format(text: str, layout: str) -> datetime | None:
    with suppress(ValueError, re.error):
        if text.isdigit() and (full := f"{_ALL_DIGITS:{layout}}").isdigit() and "%f" not in layout:
            # strptime would take 1042021 for 10 April, where a spreadsheet has dropped the 0 of 01.
            text = text.zfill(len(full)) if len(text) == len(full) - 1 else text * (len(text) == len(full))
        return datetime.strptime(text[: LONGEST_TIME + 1], layout)
    return None


def _packed_formats(column: Iterable[str]) -> list[str]:
    """Those that nearly all of the first different texts fit."""
    texts: set[str] = set()
    for text in column:
        texts.add(text)
        if len(texts) == SAMPLE:
            break

    def fits(layout: str) -> bool:
        if layout != "%Y" and max(map(len, texts)) != len(f"{_ALL_DIGITS:{layout}}"):
            return False
        moments = (by_format(text.partition(".")[0] if layout == "%Y" else text, layout) for text in texts)
        years = [moment.year for moment in moments if moment and moment.year in _YEARS]
        # Consecutive steps end in every pair of digits, and the years of a log do not.
        return len(years) >= _MOST * len(texts) and (layout == "%Y" or len(set(years)) < _MOST_YEARS)

    return list(filter(fits, _PACKED))
