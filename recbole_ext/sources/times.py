"""A column of times, however they are spelt, to seconds since 1970. A time with no zone is UTC."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cached_property, lru_cache
from itertools import islice
from statistics import median_low
from typing import Any

from dateutil import parser

from recbole_ext.errors import DataError
from recbole_ext.sources.columns import column_key
from recbole_ext.sources.options import ValueOptions
from recbole_ext.sources.table import BadValue, Reject, Rows, Table
from recbole_ext.sources.values import as_number, as_text, refuse_rounded
from recbole_ext.time_units import DAY, EARLIEST, LATEST, TICKS_A_SECOND, guess_unit

_SAMPLE = 1000
_LONGEST_TIME = 80
_EXCEL_DAYS_BEFORE_1970 = 25_569
_EXCEL_DAYS_OF_OUR_TIME = 30_000, 60_000
_COMPACT_DATE = re.compile(
    r"((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))" r"((?:[01]\d|2[0-3])(?:[0-5]\d){0,2})?"
)
_THREE_NUMBERS = re.compile(r"(?<![\d:/.-])(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?![\d:])", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})\s?[年/.]\s?(\d{1,2})\s?[月/.]\s?(\d{1,2})日?", re.ASCII)
_ORDERS = ("dmy", "mdy", "ymd")


class Times:
    """What one value leaves open, a number's unit or a date's order, is settled for the whole column."""

    def __init__(self, where: str, values: Callable[[], Iterator[Any]], options: ValueOptions) -> None:
        self._where, self._values, self._options = where, values, options
        self.notes: list[str] = []
        self._of_date = lru_cache(2**16)(self._read_date)

    def seconds(self, value: Any) -> float:
        text = as_text(value)
        if not text:
            raise BadValue("is blank")
        if self._options.time_format is None:
            number = self._number(text)
            if number is not None and self._unit != "date":
                return self._of_number(number)
        return self._of_date(text)

    def _number(self, text: str) -> float | None:
        if text.isascii() and text.isdigit() and len(text) < _LONGEST_TIME:
            return int(text)
        if text[4:5] == "-":
            return None
        refuse_rounded(text)
        return as_number(text, self._options.decimal)

    def _texts(self) -> Iterator[str]:
        for value in self._values():
            with suppress(BadValue):
                yield as_text(value)

    @cached_property
    def _unit(self) -> str:
        if self._options.time_unit:
            return self._options.time_unit
        numbers = dict(islice(self._numbers(), _SAMPLE))
        typical = median_low(map(abs, numbers.values()))
        if 2 * sum(bool(_COMPACT_DATE.fullmatch(text)) for text in numbers) > len(numbers):
            self.notes.append(f"Times like {typical} were read as dates. --time_unit overrides that.")
            return "date"
        if _EXCEL_DAYS_OF_OUR_TIME[0] < typical < _EXCEL_DAYS_OF_OUR_TIME[1]:
            raise DataError(
                f"{self._where} has values like {typical}, which may be a spreadsheet's dates. "
                "Pass --time_unit=excel if they are, or --time_unit=s if they are seconds."
            )
        unit = guess_unit(typical)
        if unit != "s":
            self.notes.append(f"Times were read in {unit}. --time_unit overrides that.")
        return unit

    def _numbers(self) -> Iterator[tuple[str, float]]:
        for text in self._texts():
            with suppress(BadValue):
                if (number := self._number(text)) is not None:
                    yield text, number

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
        layout = self._options.time_format
        try:
            if len(text) > _LONGEST_TIME:
                raise ValueError
            moment = datetime.strptime(text, layout) if layout else self._parse(text)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except DataError:
            raise
        except (ValueError, OverflowError, re.error):
            expected = layout or "a date such as 2021-03-14 09:26:53+01:00, or fit --time_format"
            raise BadValue(f"is {text[:40]!r}, but must be {expected}") from None

    def _parse(self, text: str) -> datetime:
        if compact := _COMPACT_DATE.fullmatch(text):
            text = f"{compact[1]}T{compact[2] or '00'}"
        elif numbers := _THREE_NUMBERS.search(text):
            text = text.replace(numbers[0], self._in_order(numbers).isoformat())
        elif numbers := _YEAR_FIRST.match(text):
            text = text.replace(numbers[0], date(*map(int, numbers.groups())).isoformat())
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        if not re.search(r"\d{4}|[^\W\d]{3}", text):
            raise ValueError
        # dateutil would take GMT+1 to be west of Greenwich.
        text = re.sub(r"(?:UTC|GMT)\s?(?=[+-]\d)", " ", text)
        text = re.sub(r"\b([AP])\.M\.", r"\1M", text)
        # It fills a missing day, month or year from the default.
        first, second = (
            parser.parse(text, default=default, tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        if first != second:
            raise ValueError
        return first

    def _in_order(self, numbers: re.Match[str]) -> date:
        order, dates = self._order, _dates_of(numbers, _ORDERS)
        if order in dates:
            return dates[order]
        if dates and not self._options.date_order:
            raise DataError(
                f"{self._where} mixes orders: earlier dates are {order}, but {numbers[0]} is "
                f"{next(iter(dates))}. Correct them, or pass --date_order to make the others bad rows."
            )
        raise ValueError

    @cached_property
    def _order(self) -> str:
        if self._options.date_order:
            return self._options.date_order
        orders, unclear = list(_ORDERS), {}
        for text in self._texts():
            if numbers := _THREE_NUMBERS.search(text):
                dates = _dates_of(numbers, orders)
                orders = list(dates) or orders
                if len(orders) == 1:
                    self.notes.append(f"Dates were read as {orders[0]}, which alone fits {numbers[0]}.")
                    return orders[0]
                unclear[numbers[0]] = dates
        for example, dates in unclear.items():
            if len({dates[order] for order in orders if order in dates}) > 1:
                raise DataError(
                    f"{self._where} has dates like {example}, whose day, month and year cannot be told "
                    f"apart. Pass {' or '.join(f'--date_order={order}' for order in orders)}."
                )
        return orders[0]


def _dates_of(numbers: re.Match[str], orders: Iterable[str]) -> dict[str, date]:
    """In those of the orders that give one."""
    dates = {}
    for order in orders:
        parts = dict(zip(order, numbers.group(1, 3, 4), strict=True))
        with suppress(ValueError):
            year = datetime.strptime(parts["y"], "%Y" if len(parts["y"]) == 4 else "%y").year
            dates[order] = date(year, int(parts["m"]), int(parts["d"]))
    return dates


def _zone(name: str | None, offset: int | None) -> int:
    """A name such as CST stands for several zones, and dateutil would drop it."""
    if name and offset is None:
        raise ValueError
    return offset or 0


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
