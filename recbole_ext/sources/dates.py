"""The written dates of one column. They share one spelling and one order, and strptime reads them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

from recbole_ext.errors import DataError
from recbole_ext.sources.table import BadValue

SAMPLE, LONGEST_TIME = 1000, 80
# Digits with no separator: the year is first or last, and a time of day may follow.
YEAR_FIRST = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)T?((?:[0-2]\d)(?:[0-5]\d){0,2})?(Z?)")
YEAR_LAST = re.compile(r"([0-3]?\d)([0-3]\d)((?:19|20)\d\d)((?:[0-2]\d)(?:[0-5]\d){1,2})?()")
_ORDERS = ("dmy", "mdy", "ymd")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?:[:\d]|$)|$)")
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
    """`spelling` is the same for 1/2/2021 and 13/02/2021, but not for 13-02-2021 or 13/02/21."""

    spelling: tuple[str, ...]
    parts: tuple[str, ...]
    clock: time
    weekday: str = ""


class Dates:
    def __init__(
        self, where: str, texts: Callable[[], Iterator[str]], order: str | None, notes: list[str]
    ) -> None:
        self._where, self._texts, self._given_order, self._notes = where, texts, order, notes

    def read(self, text: str) -> datetime:
        if self._is_iso and _ISO.match(text):
            with suppress(ValueError):
                return datetime.fromisoformat(text)
        cell, (spelling, example) = _split(text), self._commonest
        if cell is None or not (days := _days(cell.parts)):
            raise BadValue(
                f"is {text[:40]!r}, but must be a date such as 2021-03-14 09:26:53+01:00, or fit "
                "--time_format"
            )
        if cell.spelling != spelling:
            raise BadValue(
                f"is {text!r}, but must be spelt like the column's {example!r}, or fit --time_format"
            )
        if self._order not in days:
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

    def _cells(self) -> Iterator[tuple[str, _Cell]]:
        return ((text, cell) for text in self._texts() if (cell := _split(text)) and _days(cell.parts))

    @cached_property
    def _commonest(self) -> tuple[tuple[str, ...], str]:
        """The column's spelling, and an example of it."""
        sample = [(text, _split(text)) for text in islice(self._texts(), SAMPLE)]
        cells = [(text, cell) for text, cell in sample if cell and _days(cell.parts)]
        cells = cells or list(islice(self._cells(), 1))
        for spelling, _ in Counter(cell.spelling for _, cell in cells).most_common(1):
            return spelling, next(text for text, cell in cells if cell.spelling == spelling)
        return (), ""

    @cached_property
    def _is_iso(self) -> bool:
        return self._commonest[0] == ("year", "-", "number", "-", "number") and self._order == "ymd"

    @cached_property
    def _order(self) -> str:
        spelling, example = self._commonest
        kinds = spelling[::2]
        orders = [
            order
            for order in _ORDERS
            if all(kind != "year" or part == "y" for kind, part in zip(kinds, order, strict=True))
            and all(kind != "word" or part == "m" for kind, part in zip(kinds, order, strict=True))
        ]
        if self._given_order in orders:
            return self._given_order
        if self._given_order:
            self._notes.append(f"--date_order does not apply: {example} can only be {' or '.join(orders)}.")
        if "word" in kinds and len(orders) > 1:
            self._notes.append(f"Dates like {example} were read as dmy. --date_order overrides that.")
        return orders[0] if "word" in kinds or len(orders) == 1 else self._fitting_order(orders)

    def _fitting_order(self, orders: list[str]) -> str:
        unclear: dict[tuple[str, ...], str] = {}
        for text, cell in self._cells():
            if cell.spelling == self._commonest[0]:
                days = _days(cell.parts)
                orders = [order for order in orders if order in days] or orders
                if len(orders) == 1:
                    self._notes.append(f"Dates were read as {orders[0]}, which alone fits {text}.")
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
    return bool((cell := _split(text)) and _days(cell.parts))


def _split(text: str) -> _Cell | None:
    """None unless every part of the text is accounted for."""
    if len(text) > LONGEST_TIME:
        return None
    with suppress(ValueError):
        if packed := YEAR_FIRST.fullmatch(text) or YEAR_LAST.fullmatch(text):
            parts, clock = packed.group(1, 2, 3), time.fromisoformat(packed[4] or "00")
            return _Cell(_spelling(parts, ("", "")), parts, clock)
        clock, weekday = time(), ""
        if found := _CLOCK.search(text):
            clock, text = _clock_of(found), f"{text[: found.start()]} {text[found.end() :]}"
        if found := _WEEKDAY.search(text):
            weekday, text = found[0][:3].lower(), text.replace(found[0], " ")
        if found := _THREE_PARTS.fullmatch(text.strip(" ,")):
            parts = found.group(1, 3, 5)
            return _Cell(_spelling(parts, found.group(2, 4)), parts, clock, weekday)
    return None


def _spelling(parts: tuple[str, ...], signs: tuple[str, ...]) -> tuple[str, ...]:
    first, second, third = (
        "word" if part.isalpha() else "year" if len(part) == len("2021") else "number" for part in parts
    )
    # Beside a month's name the signs say nothing: May 5 has no full stop where Jan. 5 has.
    before, after = ("" if "word" in (first, second) else sign.strip() or sign[:1] for sign in signs)
    return first, before, second, after, third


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
    days, text = {}, re.sub(r"(?i)\bsept\b", "Sep", " ".join(parts))
    for order in _ORDERS:
        year, month = (parts[order.index(part)] for part in "ym")
        of_year = "%Y" if len(year) == len("2021") else "%y"
        names = ("%b", "%B") if month.isalpha() else ("%m",)
        for of_month in names:
            layout = " ".join({"d": "%d", "m": of_month, "y": of_year}[part] for part in order)
            with suppress(ValueError):
                days[order] = datetime.strptime(text, layout)
    return days
