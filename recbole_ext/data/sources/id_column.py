"""The ids of one column, and what is suspicious about them."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources import shell
from recbole_ext.data.sources.table import BadValue, Table
from recbole_ext.data.sources.values import as_id, without_point

_WORDS = "na n/a nan null none nil undefined unknown missing guest anonymous (null) <na> #n/a \\n - ?"
_NOBODY = {"NaN", "(not set)", *_WORDS.split(), *_WORDS.upper().split(), *_WORDS.title().split()}
# As ids, these are usual. They are suspect only with a large share of many rows.
_NUMBERS_FOR_NOBODY, _MANY_ROWS = ("0", "-1"), 100
_SPREADSHEET_DIGITS, _UNLIKELY_ZEROS, _SAMPLE = 15, 6, 1000
_SPREADSHEET_ERROR = re.compile(r"#(?:[A-Z_]{3,}[!?]|DIV/0!|N/A|NV|#{2,})|Err:\d{3}")
_IN_BRACKETS = re.compile(r"\[\s*(?:['\"].*['\"]|[\w.-]+(?:[,\s]+[\w.-]+)+|\d+)\s*\]|\{[\w-]+(?:,[\w-]+)+\}")
_SHARE_OF_LISTS, _SHARE_OF_SHARED_PARTS, _LONGEST_LOOKED_AT, _SHORTEST_HASH = 0.2, 0.6, 500, 6


class IdColumn:
    """`kind` is user or item."""

    def __init__(self, kind: str, column: str) -> None:
        self._kind, self._column = kind, column
        self._were_floats: Counter[str] = Counter()
        self._long: set[str] = set()

    def read(self, value: Any) -> str:
        if type(value) is str and len(value) <= _SPREADSHEET_DIGITS and value.isalnum():
            return value
        text = as_id(value)
        if _SPREADSHEET_ERROR.fullmatch(text):
            raise BadValue(f"is {text}, a spreadsheet's error and no id")
        if text.endswith(".0") and (whole := without_point(text)) != text:
            self._were_floats[text := whole] += 1
        if len(text) > _SPREADSHEET_DIGITS and len(self._long) < _SAMPLE and text.isdigit():
            self._long.add(text)
        return text

    def notes(self, hashes: np.ndarray, other_column: str | None) -> list[str]:
        """`hashes` are those of the rows' ids, sorted. `other_column` might hold better ids."""
        kind, notes = self._kind, []
        if self._were_floats:
            both = (text for text, count in self._were_floats.items() if rows_of(text, hashes) > count)
            text = next(both, next(iter(self._were_floats)))
            notes.append(
                f"In {self._column!r}, ids like {text}.0 and {text} were read as one {kind}, {text}."
            )
        tails = "".join(text[_SPREADSHEET_DIGITS:] for text in self._long)
        if len(tails) >= _UNLIKELY_ZEROS and not tails.strip("0"):
            notes.append(
                f"Warning: in {self._column!r}, long ids like {min(self._long)} all end in zeros. A "
                f"spreadsheet keeps {_SPREADSHEET_DIGITS} digits, so it may have merged {kind}s. Export the "
                "column as text."
            )
        usual = len(hashes) / count_distinct(hashes)
        for text in sorted(_NOBODY | {*_NUMBERS_FOR_NOBODY}):
            rows = rows_of(text, hashes)
            if rows > (usual if text in _NOBODY else max(_MANY_ROWS, len(hashes) / 10, 5 * usual)):
                instead = f"--{kind}_column={other_column}" if other_column else f"--{kind}_column"
                notes.append(
                    f"Warning: the {kind} {text!r} has {rows:,} of {len(hashes):,} rows "
                    f"({rows / len(hashes):.0%}), and probably stands for no {kind}. Drop those rows with "
                    f"--missing_ids={shell.quote(text)}, or take another column as the {kind} with {instead}."
                )
        return notes


def rows_of(text: str, hashes: np.ndarray) -> int:
    """`hashes` are those of a column's ids, sorted."""
    return int(hashes.searchsorted(hash(text), "right") - hashes.searchsorted(hash(text)))


def count_distinct(hashes: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(hashes[1:] != hashes[:-1]))


def refuse_lists(table: Table, column: str) -> None:
    if example := list_among(table.values(column)):
        raise DataError(
            f"The column {column!r} of {table.name} has cells like {example[:60]!r}, which list several "
            "items. Write a row for each item, or use `convert lists` for a line for each user. If such a "
            "cell is one id, pass --whole_ids."
        )


def list_among(cells: Iterable[Any]) -> str | None:
    """An example, if the first cells look like lists of ids. A title has several words too, and is none."""
    texts = dict.fromkeys(cell.strip() for cell in islice(cells, _SAMPLE) if isinstance(cell, str))
    parted = {text: _parts(text) for text in texts if not text.isalnum()}
    parted = {text: parts for text, parts in parted.items() if len(parts) > 1 or text.startswith("[")}
    counts = Counter(part for parts in parted.values() for part in set(parts))
    # The parts of a list come again in other company, or alone.
    shared = sum(count for part, count in counts.items() if count > 1 or part in texts)
    are_shared = shared > _SHARE_OF_SHARED_PARTS * counts.total()
    lists = [
        text
        for text, parts in parted.items()
        if _IN_BRACKETS.fullmatch(text[:_LONGEST_LOOKED_AT] + text[_LONGEST_LOOKED_AT:][-2:])
        or _are_alike(parts)
        or (are_shared and re.search(r"[|;,]", text))
    ]
    return lists[0] if lists and len(lists) >= _SHARE_OF_LISTS * len(texts) else None


def _parts(text: str) -> list[str]:
    start = text[:_LONGEST_LOOKED_AT].strip("[]")
    parts = re.split(r"\s*[|;,]\s*" if re.search("[|;,]", start) else r"\s+", start)
    return parts[:-1] if len(text) > _LONGEST_LOOKED_AT else parts


def _are_alike(parts: list[str]) -> bool:
    if len(parts) < 2 or not all(re.fullmatch(r"\S*\d\S*", part) for part in parts):
        return False
    shapes = {re.sub(r"\d+", "0", part) for part in parts}
    return len(shapes) == 1 or (len(set(map(len, parts))) == 1 and len(parts[0]) >= _SHORTEST_HASH)
