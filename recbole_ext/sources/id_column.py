"""The ids of one column, and what is suspicious about them."""

from collections import Counter
from shlex import quote
from typing import Any

import numpy as np

from recbole_ext.sources.values import as_id, without_point

_WORDS = "na n/a nan null none nil undefined unknown missing guest anonymous (null) <na> #n/a \\n - ?"
_NOBODY = {spelt for word in _WORDS.split() for spelt in (word, word.upper(), word.title())} | {
    "NaN",
    "(not set)",
}
# As ids, these are usual. They are suspect only with a large share of many rows.
_NUMBERS_FOR_NOBODY, _MANY_ROWS = ("0", "-1"), 100
_SPREADSHEET_DIGITS, _UNLIKELY_ZEROS, _SAMPLE = 15, 6, 1000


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
        if text.endswith(".0") and (whole := without_point(text)) != text:
            self._were_floats[text := whole] += 1
        if len(text) > _SPREADSHEET_DIGITS and len(self._long) < _SAMPLE and text.isdigit():
            self._long.add(text)
        return text

    def notes(self, hashes: np.ndarray, other_column: str | None) -> list[str]:
        """`hashes` are those of the rows' ids, sorted. `other_column` might hold better ids."""

        def rows_of(text: str) -> int:
            return int(hashes.searchsorted(hash(text), "right") - hashes.searchsorted(hash(text)))

        kind, notes = self._kind, []
        if self._were_floats:
            both = (text for text, count in self._were_floats.items() if rows_of(text) > count)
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
        distinct = 1 + np.count_nonzero(hashes[1:] != hashes[:-1])
        for text in sorted(_NOBODY | {*_NUMBERS_FOR_NOBODY}):
            rows, usual = rows_of(text), len(hashes) / distinct
            if rows > (usual if text in _NOBODY else max(_MANY_ROWS, len(hashes) / 10, 5 * usual)):
                instead = f", or take another column as the {kind} with --{kind}_column" + (
                    f"={other_column}" if other_column else ""
                )
                notes.append(
                    f"Warning: the {kind} {text!r} has {rows:,} of {len(hashes):,} rows "
                    f"({rows / len(hashes):.0%}), and probably stands for no {kind}. Drop those rows with "
                    f"--missing_ids={quote(text)}{instead}."
                )
        return notes
