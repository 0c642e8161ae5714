"""Which of a table's first rows is its header.

A title may stand above the header. But a row of data may hold usual names too, as `11,701,User,Product` does,
so the names alone do not settle it.
"""

import re
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.columns import OPTION_OF, column_key, is_header, wanted_names

_DIGITS = re.compile(r"\d+")
_NAMES_LISTED = 20


@dataclass
class Candidate:
    """A row that is not empty. `is_prose` says that a space follows a separator, as it does in a sentence."""

    number: int
    cells: list[str]
    is_prose: bool = False

    @property
    def width(self) -> int:
        """Its filled cells. pandas leaves the first name of a header blank."""
        return sum(map(bool, self.cells[1:])) + 1

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


class _Verdict(Enum):
    HEADER = auto()
    LIKELY_HEADER = auto()
    DATA = auto()


def find_header(rows: list[Candidate], keys: list[list[str]], trusts_first: bool = False) -> Candidate | None:
    """The row that has one name from each list of `keys`, and is no row of data."""
    header = None
    for index, row in enumerate(rows):
        if not any(row.cells) or not is_header(set(row.cells), keys):
            continue
        if trusts_first and not index:
            return row
        verdict = _judge(row, rows[:index], rows[index + 1 :], keys)
        if verdict is _Verdict.DATA:
            continue
        # A title such as `Product,All` gives way to the header below it.
        if header is None or _is_title(header, row, rows[index - 1], verdict):
            header = row
            if verdict is _Verdict.HEADER:
                break
    return header


def names_row(name: object, rows: list[Candidate], keys: list[list[str]]) -> Candidate:
    """The first row that is as wide as the table, for a table in which `find_header` finds nothing."""
    usual = Counter(row.width for row in rows).most_common()
    width = max(width for width, count in usual if count == usual[0][1])
    row = next(row for row in rows if row.width >= width)
    if is_header(row.cells, keys):
        listed = ", ".join(repr(cell[:40]) for cell in row.cells[:_NAMES_LISTED])
        raise DataError(
            f"{name} seems to have no header, because its first row is like the others: {listed}. "
            "Add a header, or list the columns with --columns, --items_columns or --users_columns."
        )
    return row


def _is_title(earlier: Candidate, row: Candidate, previous: Candidate, verdict: _Verdict) -> bool:
    if {*earlier.cells} == {*row.cells}:
        return False
    if earlier.width < row.width:
        return verdict is _Verdict.HEADER or previous is earlier
    return verdict is _Verdict.HEADER and previous is earlier and row.number > earlier.number + 1


def _judge(row: Candidate, above: list[Candidate], below: list[Candidate], keys: list[list[str]]) -> _Verdict:
    names = [column_key(cell) for cell in row.cells]
    places = [next(names.index(name) for name in usual if name in names) for usual in keys]
    # Narrower rows above are titles. The first of these may be the real header.
    as_wide = [other for other in above if other.width >= row.width]
    below = [other for other in below if other.cells != row.cells]
    others = as_wide[1:] + below
    # `User` may be a value, but `user_id` hardly is. A list of one name is the user's own choice.
    is_explicit = any(
        re.fullmatch(".+id", names[place]) or len(usual) == 1
        for place, usual in zip(places, keys, strict=True)
    )
    if is_explicit and not as_wide:
        return _Verdict.HEADER
    recurs = any(other.cell(place) == row.cells[place] for other in others for place in places)
    resembles = _has_numbers_like(row, others)
    if is_explicit and not (recurs and resembles):
        return _Verdict.HEADER
    if not as_wide:
        if any(_heads_numbers(row, below, place) for place in places):
            return _Verdict.HEADER
        # A header may end in years, as `item,2023,2024` does.
        return _Verdict.DATA if resembles and (recurs or 0 not in places) else _Verdict.LIKELY_HEADER
    if recurs or resembles or (as_wide[1:] and _has_numbers_like(as_wide[-1], below)):
        return _Verdict.DATA
    return _Verdict.HEADER if _follows_titles(row, above[-1], as_wide, below, places) else _Verdict.DATA


def _follows_titles(
    row: Candidate, previous: Candidate, titles: list[Candidate], below: list[Candidate], places: list[int]
) -> bool:
    """Whether something shows that `titles`, which are as wide as the table, are no part of it."""
    if row.number > previous.number + 1 and (not below or below[0].number == row.number + 1):
        return True
    if not row.is_prose and all(title.is_prose or title.cells[0].startswith("#") for title in titles):
        return True
    # One cell may have a digit by chance.
    if below[1:] and all(_heads_numbers(row, below, place) for place in places):
        return True
    fields = sum(is_header(row.cells, [wanted_names(field, None)]) for field in OPTION_OF)
    return len(titles) == 1 and fields >= max(2, min(row.width, 3))


def _heads_numbers(row: Candidate, below: list[Candidate], place: int) -> bool:
    """Whether all cells below have digits, and the row's own cell has none."""
    cells = [cell for other in below if (cell := other.cell(place))]
    return bool(cells) and not _DIGITS.search(row.cells[place]) and all(map(_DIGITS.search, cells))


def _has_numbers_like(row: Candidate, others: list[Candidate]) -> bool:
    """Whether a cell differs from most of its column only in its digits, as i1 does from i20."""
    return any(
        2 * sum(_shape(other.cell(place)) == _shape(cell) for other in others) > len(others)
        for place, cell in enumerate(row.cells)
        if _DIGITS.search(cell)
    )


def _shape(cell: str) -> str:
    return _DIGITS.sub("0", cell)
