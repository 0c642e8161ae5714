"""The cells of an item column as numbers or as dates, in order, for comparisons and ranges."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from math import inf, nextafter
from statistics import median_low
from typing import NamedTuple

import numpy as np

from recbole_ext.common.errors import DataError, SettingError
from recbole_ext.common.time_units import DAY, EARLIEST
from recbole_ext.data.ids import quoted
from recbole_ext.data.sources.dates import LONGEST_TIME, is_date
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.table import BadValue
from recbole_ext.data.sources.times import Times
from recbole_ext.data.sources.values import as_number

TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
_YEAR_OR_MONTH = re.compile(r"([12]\d{3})(?:-(0[1-9]|1[0-2]))?")
_TIME_OF_DAY = re.compile(r"\d:\d\d|\d ?[ap]\.?m\b|\d[T ]\d\d$|\dT\d|\d{9}", re.IGNORECASE)
_SPREADSHEET_DAYS = range(30_001, 60_000)
_MOST_SPELLINGS = 10
_NO_OPTIONS = ValueOptions.given({})


class Span(NamedTuple):
    """Both ends count. A number is one point, and a day lasts from its first moment to its last."""

    first: float
    last: float


class Unclear(NamedTuple):
    """Why a column has no scale. Unlike an error, it can be cached, so the column is read only once."""

    message: str


class Scale:
    """`read` gives the span that a value in `where` stands for, or None."""

    def __init__(
        self, points: dict[str, float], places: dict[str, list[int]], read: Callable[[str], Span | None]
    ) -> None:
        self.read = read
        self.unread = [text for text in places if text not in points]
        texts = sorted(points, key=points.__getitem__)
        self._points = np.repeat([points[text] for text in texts], [len(places[text]) for text in texts])
        self._items = np.array([item for text in texts for item in places[text]], int)

    def has(self, span: Span) -> bool:
        return bool(self._points.searchsorted(span.first) < self._points.searchsorted(span.last, "right"))

    def within(self, spans: list[Span]) -> np.ndarray:
        """The items in any of the spans. However many there are, the column is passed once."""
        firsts, lasts = np.array([span for span in spans if span.first <= span.last]).reshape(-1, 2).T
        opened = np.sort(firsts).searchsorted(self._points, "right")
        return self._items[opened > np.sort(lasts).searchsorted(self._points)]


def passing(bounds: Iterable[tuple[str, Span]]) -> Span:
    """What passes all the comparisons."""
    first, last = -inf, inf
    for sign, span in bounds:
        if sign.startswith(">"):
            first = max(first, span.first if sign == ">=" else nextafter(span.last, inf))
        else:
            last = min(last, span.last if sign == "<=" else nextafter(span.first, -inf))
    return Span(first, last)


def read_number(text: str) -> Span | None:
    if _INFINITE.fullmatch(text):
        return Span(float(text), float(text))
    try:
        number = _number(text, None)
    except BadValue:
        raise SettingError(
            f"The comma of {text} in where may mark decimals or thousands. Write it like 1234.5."
        ) from None
    return None if number is None else Span(number, number)


def read_date(text: str, like: Times | None = None) -> Span | None:
    """A date that could be read in several orders is read `like` those of the column."""
    if _INFINITE.fullmatch(text):
        return read_number(text)
    if found := _YEAR_OR_MONTH.fullmatch(text):
        year, month, last_month = int(found[1]), int(found[2] or 1), int(found[2] or 12)
        start = datetime(year, month, 1, tzinfo=UTC)
        end = datetime(year + last_month // 12, last_month % 12 + 1, 1, tzinfo=UTC)
        return Span(start.timestamp(), nextafter(end.timestamp(), -inf))
    if len(text) > LONGEST_TIME:
        return None
    for times in filter(None, (like, _times([text], _NO_OPTIONS))):
        with suppress(BadValue, DataError):
            seconds = times.seconds(text)
            if times.are_dates and not seconds % DAY and not _TIME_OF_DAY.search(text):
                return Span(seconds, nextafter(seconds + DAY, -inf))
            if times.are_dates or seconds > EARLIEST:
                return Span(seconds, seconds)
    return None


def is_number(text: str) -> bool:
    return any(_number(text, decimal) is not None for decimal in ".,")


def number_scale(field: str, places: dict[str, list[int]]) -> Scale | Unclear | None:
    """A column of labels keeps the user's spelling, so its decimal mark is found here."""
    by_point, by_comma = ({text: _number(text, decimal) for text in places} for decimal in ".,")
    points: dict[str, float] = {}
    needs_point = any(by_comma[text] is None and by_point[text] is not None for text in places)
    needs_comma = any(by_point[text] is None and by_comma[text] is not None for text in places)
    for text in places:
        first, second = by_point[text], by_comma[text]
        if needs_comma and not needs_point:
            first = second
        elif "," in text and needs_point == needs_comma and None not in (first, second):
            return Unclear(
                f"{field} has cells like {text}, whose comma may mark decimals or thousands. Give update "
                "the item table with numbers like 1234.5."
            )
        if (number := second if first is None else first) is not None:
            points[text] = number
    return Scale(points, places, read_number) if points else None


def written_date_scale(
    field: str, places: dict[str, list[int]], options: ValueOptions
) -> Scale | Unclear | None:
    """`update` may have added dates in another spelling, so each spelling is read in its turn."""
    points = {text: span.first for text in places if _is_month(text) and (span := read_date(text))}
    readers: list[Times] = []
    texts = [text for text in places if text not in points and is_written_date(text, options)]
    while texts and len(readers) < _MOST_SPELLINGS:
        # The conversion's options were given for the events, so they only settle what the cells leave open.
        for each in (_NO_OPTIONS, options):
            with suppress(DataError):
                if found := _seconds(times := _times(texts, each), texts):
                    break
        else:
            return Unclear(
                f"{field} has dates like {quoted(texts[0])}, whose day, month and year cannot be told apart. "
                "Give update the item table with dates like 2024-06-01."
            )
        points |= found
        readers.append(times)
        texts = [text for text in texts if text not in points]
    return Scale(points, places, lambda text: read_date(text, *readers[:1])) if points else None


def counted_date_scale(places: dict[str, list[int]]) -> Scale | None:
    """For numbers that count seconds, or finer units, since 1970, or a spreadsheet's days."""
    numbers = {text: number for text in places if (number := _number(text, ".")) is not None}
    if not numbers:
        return None
    typical = median_low(numbers.values())
    is_in_days = int(typical) in _SPREADSHEET_DAYS
    if is_in_days or typical > EARLIEST:
        options = ValueOptions.given({"time_unit": "excel" if is_in_days else None})
        with suppress(DataError):
            if points := _seconds(_times(numbers, options), numbers):
                return Scale(points, places, read_date)
    return None


def is_written_date(text: str, options: ValueOptions) -> bool:
    if is_date(text) or _is_month(text):
        return True
    return bool(options.time_format and not is_number(text) and _seconds(_times([text], options), [text]))


def _is_month(text: str) -> bool:
    return "-" in text and bool(_YEAR_OR_MONTH.fullmatch(text))


def _number(text: str, decimal: str | None) -> float | None:
    if len(text) > LONGEST_TIME:
        return None
    return TRUTHS.get(text.lower(), as_number(text.replace("\N{MINUS SIGN}", "-"), decimal))


def _times(texts: Collection[str], options: ValueOptions) -> Times:
    return Times("The column", lambda: iter(texts), options)


def _seconds(times: Times, texts: Iterable[str]) -> dict[str, float]:
    points = {}
    for text in texts:
        with suppress(BadValue):
            points[text] = times.seconds(text)
    return points
