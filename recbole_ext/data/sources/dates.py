"""The written dates of one column. They share one spelling and one order, and strptime reads them.

pandas' guesses cannot be relied on: it reads 1/2/70 as 2070, and GMT+2 as two hours behind UTC.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone
from functools import cached_property, lru_cache
from itertools import islice
from statistics import mode
from typing import NamedTuple

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.table import BadValue

SAMPLE, LONGEST_TIME = 1000, 80
# Digits with no separator: the year is first or last, and a time of day may follow.
_YEAR_FIRST = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)T?((?:[0-2]\d)(?:[0-5]\d){0,2})?Z?")
_YEAR_LAST = re.compile(r"([0-3]?\d)([0-3]\d)((?:19|20)\d\d)((?:[0-2]\d)(?:[0-5]\d){1,2})?")
_ORDERS = ("dmy", "mdy", "ymd")
ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?:[:\d]|$)|$)")
_CLOCK = re.compile(
    r"(?:(?<=\d)[T_:]|\bat\s+)?(?<!\d)(?P<hour>\d\d?)(?=:\d\d|\s?[AP]\.?M\b)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d+)?)?)?(?!\d)"
    r"(?:\s?(?P<half>[AP])\.?M\b\.?)?"
    r"(?:\s?(?:Z|UTC|GMT)(?![a-z]))?(?:\s?(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?!\d))?",
    re.IGNORECASE,
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEKDAY = re.compile(rf"\b(?:{'|'.join(f'{day[:3]}(?:{day[3:]})?' for day in _WEEKDAYS)})\b\.?", re.I)
_PART = r"(\d+|[a-z]+)(?:st|nd|rd|th)?"
_THREE_PARTS = re.compile(
    rf"{_PART}([-/.,\s年月]+|(?<=\d)(?=[a-z])){_PART}([-/.,\s年月]+|(?<=[a-z])(?=\d)){_PART}[.日]?", re.I
)


class _Cell(NamedTuple):
    """`spelling` is 1 January 2001, written like the cell. 1/2/2021 and 13/02/2021 have the same."""

    spelling: tuple[str, ...]
    parts: tuple[str, ...]
    clock: time
    weekday: str


class Dates:
    def __init__(
        self, where: str, texts: Callable[[], Iterator[str]], order: str | None, notes: list[str]
    ) -> None:
        self._where, self._texts, self._given_order, self._notes = where, texts, order, notes
        # Set if only some of the dates could tell the order.
        self.found_order: str | None = None

    def read(self, text: str) -> datetime:
        if self._is_iso and ISO.match(text):
            with suppress(ValueError):
                return datetime.fromisoformat(text)
        cell, (spelling, example) = _split(text), self._commonest
        if cell is None:
            raise BadValue(
                f"is {text[:40]!r}, but must be a date such as 2021-03-14 09:26:53+01:00, or fit "
                "--time_format"
            )
        if cell.spelling != spelling:
            raise BadValue(
                f"is {text!r}, but must be spelt like the column's {example!r}, or fit --time_format"
            )
        if self._order not in (days := _days(cell.parts)):
            if self._given_order:
                raise BadValue(f"is {text!r}, but must be in the order {self._order}, as --date_order says")
            raise DataError(
                f"{self._where} mixes orders: earlier dates are {self._order}, but {text} is "
                f"{next(iter(days))}. Correct them, or pass --date_order to make the others bad rows."
            )
        moment = datetime.combine(days[self._order], cell.clock)
        if not _WEEKDAYS[moment.weekday()].startswith(cell.weekday):
            raise BadValue(f"is {text!r}, but must be a {moment:%A}. Check --date_order")
        return moment

    def _cells(self, most: int | None = None) -> Iterator[tuple[str, _Cell]]:
        return ((text, cell) for text in islice(self._texts(), most) if (cell := _split(text)))

    @cached_property
    def _commonest(self) -> tuple[tuple[str, ...], str]:
        """The column's spelling, and an example of it."""
        cells = list(self._cells(SAMPLE)) or list(islice(self._cells(), 1))
        spelling = mode([cell.spelling for _, cell in cells] or [()])
        return spelling, next((text for text, cell in cells if cell.spelling == spelling), "")

    @cached_property
    def _is_iso(self) -> bool:
        return "".join(self._commonest[0]) == "2001-01-01" and self._order == "ymd"

    @cached_property
    def _order(self) -> str:
        spelling, example = self._commonest
        orders = list(_days(spelling[::2]))
        if self._given_order in orders:
            return self._given_order
        if self._given_order:
            self._notes.append(f"--date_order does not apply: {example} can only be {' or '.join(orders)}.")
        if "Jan" in spelling and len(orders) > 1:
            self._notes.append(f"Dates like {example} were read as dmy. --date_order overrides that.")
        return orders[0] if "Jan" in spelling or len(orders) == 1 else self._fitting_order(orders)

    def _fitting_order(self, orders: list[str]) -> str:
        unclear: dict[tuple[str, ...], str] = {}
        for text, cell in self._cells():
            if cell.spelling == self._commonest[0]:
                days = _days(cell.parts)
                orders = [order for order in orders if order in days] or orders
                if len(orders) == 1:
                    self._notes.append(f"Dates were read as {orders[0]}, which alone fits {text}.")
                    self.found_order = orders[0]
                    return orders[0]
                unclear.setdefault(cell.parts, text)
        for parts, example in unclear.items():
            if len({day for order, day in _days(parts).items() if order in orders}) > 1:
                raise DataError(
                    f"{self._where} has dates like {example}, whose day, month and year cannot be told "
                    f"apart. Pass {' or '.join(f'--date_order={order}' for order in orders)}."
                )
        return orders[0]


def is_date(text: str) -> bool:
    return _split(text) is not None


def _split(text: str) -> _Cell | None:
    """None unless the text is a date, and every part of it is accounted for."""
    if len(text) > LONGEST_TIME:
        return None
    with suppress(ValueError):
        if packed := _YEAR_FIRST.fullmatch(text) or _YEAR_LAST.fullmatch(text):
            return _cell(packed.group(1, 2, 3), ("", ""), time.fromisoformat(packed[4] or "00"), "")
        clock, weekday = time(), ""
        if found := _CLOCK.search(text):
            clock, text = _clock_of(found), f"{text[: found.start()]} {text[found.end() :]}"
        if found := _WEEKDAY.search(text):
            weekday, text = found[0][:3].lower(), text.replace(found[0], " ")
        if found := _THREE_PARTS.fullmatch(text.strip(" ,")):
            return _cell(found.group(1, 3, 5), found.group(2, 4), clock, weekday)
    return None


def _cell(parts: tuple[str, ...], signs: tuple[str, ...], clock: time, weekday: str) -> _Cell | None:
    first, second, third = ("Jan" if part.isalpha() else "2001" if len(part) == 4 else "01" for part in parts)
    # Beside a month's name the signs say nothing: May 5 has no full stop where Jan. 5 has.
    before, after = ("" if "Jan" in (first, second) else sign.strip() or sign[:1] for sign in signs)
    return _Cell((first, before, second, after, third), parts, clock, weekday) if _days(parts) else None


def _clock_of(found: re.Match[str]) -> time:
    hour, minute, second, hours, minutes = (
        int(found[name] or 0) for name in ("hour", "minute", "second", "hours", "minutes")
    )
    if found["half"]:
        hour = datetime.strptime(f"{hour} {found['half']}M", "%I %p").hour
    offset = timedelta(hours=hours, minutes=minutes) * (-1 if found["sign"] == "-" else 1)
    microseconds = int((found["fraction"] or ".")[1:7].ljust(6, "0"))
    return time(hour, minute, second, microseconds, timezone(offset) if offset else UTC)


@lru_cache(2**16)
def _days(parts: tuple[str, ...]) -> dict[str, datetime]:
    """The day in each of the orders that give one."""
    days, parts = {}, tuple("Sep" if part.lower() == "sept" else part for part in parts)
    for order in _ORDERS:
        year, month = (parts[order.index(part)] for part in "ym")
        of_month = "%m" if month.isdigit() else "%b" if len(month) == 3 else "%B"
        codes = {"d": "%d", "m": of_month, "y": "%Y" if len(year) == 4 else "%y"}
        with suppress(ValueError):
            days[order] = datetime.strptime(" ".join(parts), " ".join(codes[part] for part in order))
    return days
