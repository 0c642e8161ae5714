"""A first line such as `943 1682 100000`, which counts the users, items and rows below it."""

from collections.abc import Iterable
from operator import gt

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.text_file import File

_LARGEST_RATING = 100
# A user, and the items of one line.
Line = tuple[str, list[str]]


def is_count_line(file: File, line: str, below: Iterable[Line], could_be_row: bool) -> bool:
    """It has the number of lines; or that of users and that of items, and perhaps that of the rows."""
    cells = line.replace(",", " ").replace(";", " ").split()
    if not (0 < len(cells) <= 3 and all(cell.isdecimal() and len(cell) < 20 for cell in cells)):
        return False
    counts, lines, rows = list(map(int, cells)), 0, 0
    users: set[str] = set()
    items: set[str] = set()
    for user, own in below:
        lines, rows = lines + 1, rows + len(own)
        users.add(user)
        items.update(own)
        if counts[1:] and any(map(gt, (len(users), len(items), rows), counts)):
            return False
    if len(counts) == 1:
        return counts[0] in (lines, rows, len(users))
    if counts[2:] and counts[2] != rows:
        return False
    if not counts[2:] and not (counts[0] in _sizes(users) and counts[1] in _sizes(items)):
        return False
    # As a row, the last number would be a rating. Few ratings are as large as a real count.
    if could_be_row and (not counts[2:] or rows <= _LARGEST_RATING) and cells[0] in users:
        raise DataError(
            f"{file} begins with {line.strip()!r}, which may be a row, or may count the users and items "
            "below. Pass --skip_lines=0 if it is a row, or --skip_lines=1 if it is not."
        )
    return True


def _sizes(ids: set[str]) -> set[int]:
    """A count of ids may be that of the distinct ones, or of all numbers up to the largest."""
    largest = max((int(each) for each in ids if each.isdecimal() and len(each) < 20), default=-1)
    return {len(ids), largest, largest + 1}
