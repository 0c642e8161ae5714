"""The cells of one column of a caller's table, spelt as the saved model has its own."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from recbole_ext.common.time_units import EARLIEST
from recbole_ext.data.item_columns import Column, as_labels
from recbole_ext.data.sources.attribute_file import is_missing, labels_in
from recbole_ext.data.sources.columns import text_fields
from recbole_ext.data.sources.dates import ISO, is_date
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.table import BadValue
from recbole_ext.data.sources.times import Times
from recbole_ext.data.sources.values import Numbers, is_list, on_one_line, spelt

_LONGEST_LABELS, _SAMPLE, _NEARLY_ALL = 200, 100, 0.9


def column_like(field: str, known: Column | None, values: list[Any], separator: str) -> Column:
    """As in a conversion, one list of labels gives the whole column that type."""
    has_lists = any(is_list(value) or "|" in str(value) for value in values)
    if known is None:
        # Filters find the numbers in any type.
        return Column(type="token_seq" if has_lists or text_fields([field]) else "token", cells=[])
    if known["type"] == "token" and has_lists and not text_fields([field]):
        return known if any("|" in cell for cell in known["cells"]) else as_labels(known, separator)
    return known


def speller(
    field: str, like: Column, where: str, values: list[Any], options: ValueOptions, separator: str
) -> Callable[[Any], str]:
    labels = {label for cell in like["cells"] for label in cell.split(separator)}
    padded = {label.lstrip("0"): label for label in labels if label.isdigit() and label.strip("0")}
    is_text = bool(text_fields([field])) or any(len(cell) > _LONGEST_LABELS for cell in like["cells"])
    numbers, date = Numbers(where, options.decimal), _date_speller(like, where, values, options)

    def number(text: str) -> str:
        if (found := numbers.read(text)) is None:
            raise BadValue(f"is {text[:40]!r}, but must be a number")
        return spelt(found)

    def spell(value: Any) -> str:
        text = on_one_line(value)
        if like["type"].startswith("float"):
            parts = text.replace("|", " ").split() if like["type"] == "float_seq" else [text]
            return separator.join(number(part) for part in parts if not is_missing(part))
        if not isinstance(value, str) and text not in labels:
            # pandas reads the label 08 as the number 8.
            text = padded.get(text, text)
        if like["type"] == "token" or is_text:
            return date(text) if date and text not in labels else text
        found = labels_in(value)
        # An atomic file parts its labels by the separator, and in a table one label may have several words.
        if len(found) == 1 and found[0] not in labels and not labels.isdisjoint(text.split(separator)):
            return text
        return separator.join(dict.fromkeys(filter(None, found)))

    return spell


def _date_speller(
    like: Column, where: str, values: list[Any], options: ValueOptions
) -> Callable[[str], str] | None:
    """For a column of dates. One cell of another spelling would leave its item out of every range."""
    sample = list(islice(filter(None, like["cells"]), _SAMPLE))
    dates = [cell for cell in sample if not cell.isdigit() and is_date(cell)]
    if like["type"] != "token" or not dates or len(dates) < _NEARLY_ALL * len(sample):
        return None
    others = [text for text in map(_text, values) if not (ISO.match(text) or is_missing(text))]
    times = Times(where, lambda: iter(others), options.model_copy(update={"time_format": None}))

    def spell(text: str) -> str:
        if is_missing(text):
            return ""
        if bool(ISO.match(text)) == bool(ISO.match(dates[0])) and is_date(text):
            return text
        can_respell = ISO.match(dates[0]) and not ISO.match(text)
        if not can_respell or ((seconds := times.seconds(text)) < EARLIEST and times.are_numbers):
            raise BadValue(f"is {text[:40]!r}, but must be a date like the column's {dates[0]!r}")
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")

    return spell


def _text(value: Any) -> str:
    with suppress(BadValue):
        return on_one_line(value)
    return ""
