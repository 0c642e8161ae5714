"""One column of the item table, indexed so that no value in `where` needs a pass over the items."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from logging import getLogger

import numpy as np

from recbole_ext.common.errors import SettingError, suggest
from recbole_ext.data.ids import quoted
from recbole_ext.data.item_columns import Column
from recbole_ext.data.sources.attribute_file import is_missing
from recbole_ext.data.sources.dates import SAMPLE, is_date
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.values import as_number
from recbole_ext.runtime import scales
from recbole_ext.runtime.conditions import HOW_TO_COMPARE
from recbole_ext.runtime.scales import TRUTHS, Scale, Span, Unclear

_RANGE = re.compile(r"([\[(])(.*)([\])])")
_SIGNS_FIRST = re.compile(r"([<>=!~≠≤≥]+)\s*(.*)", re.DOTALL)
# A leading zero marks a code, and a long number may be one that a float would round.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?(e[+-]?\d+)?")
_CODE = re.compile(r"0\d+|\d{16,}")
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_LABELS_SEARCHED, _LONGEST_SEARCHED = 2000, 50


class ColumnIndex:
    def __init__(self, field: str, column: Column, separator: str, options: ValueOptions) -> None:
        self._field, self._options, self._size = field, options, len(column["cells"])
        by_key: dict[str | float, list[int]] = {}
        # The items under each filled value, as it is spelt.
        self._places: dict[str, list[int]] = {}
        for item, cell in enumerate(column["cells"]):
            parts = cell.split(separator) if column["type"].endswith("_seq") else [cell]
            # A cell of several values counts under each, and as a whole.
            for key in {_key(text) for text in {cell, *parts}}:
                by_key.setdefault(key, []).append(item)
            for part in parts:
                if not is_missing(part):
                    self._places.setdefault(part.replace("_", " ").strip(), []).append(item)
        self._by_key = {key: np.array(items) for key, items in by_key.items()}

    def having(self, texts: list[str]) -> tuple[np.ndarray, list[str]]:
        """A mask of the items with any of these values or in any of these ranges, and the absent values."""
        mask, absent = np.zeros(self._size, bool), []
        spans: dict[Scale, list[Span]] = {}
        ranged: set[Scale] = set()
        for key, text in {_key(text): text for text in texts}.items():
            if is_found := key in self._by_key:
                mask[self._by_key[key]] = True
            elif between := self._range(text):
                spans.setdefault(between[0], []).append(between[1])
                ranged.add(between[0])
                continue
            if same := self._same_value(text):
                spans.setdefault(same[0], []).append(same[1])
                is_found = is_found or same[0].has(same[1])
            if not is_found:
                self._check_absent(text, same is not None)
                absent.append(text)
        for scale, some in spans.items():
            mask[scale.within(some)] = True
        for scale in ranged:
            self._warn_of_unread(scale)
        return mask, absent

    def within(self, bounds: list[tuple[str, str]]) -> np.ndarray:
        """A mask of the items that have a value which passes all the comparisons."""
        mask, (signs, texts) = np.zeros(self._size, bool), zip(*bounds, strict=True)
        if not self._places:
            getLogger().warning(f"No item has a value in {self._field}.")
            return mask
        if (found := self._read(texts)) is None:
            odd = next((sign + text for sign, text in bounds if not self._read((text,))), "".join(bounds[0]))
            raise self._cannot_compare(odd)
        mask[found[0].within([scales.passing(zip(signs, found[1], strict=True))])] = True
        self._warn_of_unread(found[0])
        return mask

    @cached_property
    def values_by_item(self) -> list[list[str | float]]:
        """Each item's distinct values. A blank is no value."""
        values: list[list[str | float]] = [[] for _ in range(self._size)]
        for text, items in self._places.items():
            key = _key(text)
            for item in (item for item in items if key not in values[item]):
                values[item].append(key)
        return values

    def hint_for(self, text: str) -> str:
        if not self._labels:
            return "A range is written as text: '[10,20)'." if scales.is_number(text) else ""
        # difflib is slow on many texts, and on long ones.
        short = (label for label in self._labels if len(label) <= _LONGEST_SEARCHED)
        return suggest(_key(text[:_LONGEST_SEARCHED]), islice(short, _LABELS_SEARCHED))

    def _range(self, text: str) -> tuple[Scale, Span] | None:
        """As in RecBole's `val_interval`: [10,20) holds 10 and not 20."""
        if not (found := _RANGE.fullmatch(text)) or "," not in text or not self._places:
            return None
        bounds = tuple(part.strip() for part in found[2].split(",", 2))
        if len(bounds) > 2 and self._is_ordered:
            raise SettingError(f"{quoted(text)} in where has too many commas. Write it like [1.5,2000).")
        if len(bounds) > 2 or not (reading := self._read(bounds)):
            if self._is_ordered or all(map(_is_bound, bounds)):
                raise self._cannot_compare(text)
            return None
        scale, (low, high) = reading
        if low.first > high.last:
            raise SettingError(f"{quoted(text)} in where is no range. Write the lower bound first: [10,20).")
        ends = (">=" if found[1] == "[" else ">", low), ("<=" if found[3] == "]" else "<", high)
        return scale, scales.passing(ends)

    def _same_value(self, text: str) -> tuple[Scale, Span] | None:
        """A date or a number also finds the cells that spell it otherwise."""
        if _ISO_DAY.match(text) and self._is_ordered:
            found = self._read((text,))
        elif self._holds_dates or (self._holds_quantities and not _CODE.fullmatch(text)):
            found = None
            # Cells like 1.2.10 or 1,234 may be labels, and are then found only as they are spelt.
            with suppress(SettingError):
                found = self._read((text,))
        else:
            return None
        return found and (found[0], found[1][0])

    def _check_absent(self, text: str, is_read: bool) -> None:
        """A label may be absent today. What can be no label of this column is refused."""
        if (found := _SIGNS_FIRST.fullmatch(text)) and (
            found[1].strip("<>!~")
            or found[1] == "<>"
            or _key(found[2]) in self._by_key
            or (self._is_ordered and _is_bound(found[2]))
        ):
            raise SettingError(
                f"where gives {quoted(text)} as a value of {self._field}, but no item has that label. "
                f"{HOW_TO_COMPARE}"
            )
        if self._only_kind and not is_read and not is_missing(text) and isinstance(_key(text), str):
            kind, example = self._only_kind
            raise SettingError(f"{self._field} holds {kind}, but where gives {quoted(text)}. Give {example}.")

    def _read(self, texts: tuple[str, ...]) -> tuple[Scale, list[Span]] | None:
        """On the first scale that has a place for them all."""
        for scale in filter(None, self._scales(texts)):
            if isinstance(scale, Unclear):
                raise SettingError(scale.message)
            if len(spans := list(filter(None, map(scale.read, texts)))) == len(texts):
                return scale, spans
        return None

    def _scales(self, texts: tuple[str, ...]) -> Iterator[Scale | Unclear | None]:
        if self._holds_dates:
            yield self._written_dates
            if not all(map(str.isdigit, self._sample)):
                return
        yield self._numbers
        if any(map(is_date, texts)):
            yield self._counted_dates or self._written_dates

    def _cannot_compare(self, text: str) -> SettingError:
        return SettingError(
            f"where cannot compare {self._field}, which has cells like {quoted(self._sample[0])}, by "
            f"{quoted(text)}. Both must be numbers, like 1234.5, or both dates, like 2024-06-01. The signs "
            "are < <= > >= and, for any label, = and !=."
        )

    def _warn_of_unread(self, scale: Scale) -> None:
        if scale.unread:
            getLogger().warning(
                f"Some values of {self._field}, such as {quoted(scale.unread[0])}, cannot be compared, so "
                f"they lie in no range ({len(scale.unread):,} in all)."
            )

    @cached_property
    def _labels(self) -> list[str]:
        return [key for key in dict.fromkeys(map(_key, self._places)) if isinstance(key, str) and key]

    @cached_property
    def _sample(self) -> list[str]:
        return list(self._places)[:: 1 + len(self._places) // SAMPLE]

    @cached_property
    def _only_kind(self) -> tuple[str, str] | None:
        """For a column that has no labels, what it holds and how to write one."""
        if not self._places:
            return None
        if all(text.lower() in TRUTHS for text in self._places):
            return "true and false", "one of these"
        if all(scales.is_written_date(text, self._options) for text in self._places):
            return "dates", "one like 2024-06-01, or a range like [2024-06-01,inf)"
        return None if self._labels else ("numbers", "one like 1234.5, or a range like [10,20)")

    @cached_property
    def _holds_dates(self) -> bool:
        dates = sum(scales.is_written_date(text, self._options) for text in self._sample)
        return 2 * dates > len(self._sample)

    @cached_property
    def _is_ordered(self) -> bool:
        return self._holds_dates or 2 * sum(map(scales.is_number, self._sample)) > len(self._sample)

    @cached_property
    def _holds_quantities(self) -> bool:
        return self._is_ordered and not any(map(_CODE.fullmatch, self._places))

    @cached_property
    def _numbers(self) -> Scale | Unclear | None:
        return scales.number_scale(self._field, self._places)

    @cached_property
    def _written_dates(self) -> Scale | Unclear | None:
        return scales.written_date_scale(self._field, self._places, self._options)

    @cached_property
    def _counted_dates(self) -> Scale | None:
        return scales.counted_date_scale(self._places)


def _is_bound(text: str) -> bool:
    return scales.is_number(text) or scales.read_date(text) is not None


def _key(text: str) -> str | float:
    """Letter case does not count, a conversion joins a label's words by `_`, and 1, 1.0 and true are one."""
    text = "_".join(text.casefold().split())
    number = as_number(text, ".") if _PLAIN_NUMBER.fullmatch(text) else TRUTHS.get(text)
    return text if number is None else number
