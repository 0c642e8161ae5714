"""Files with a line for each user."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.columns import column_key, is_header, wanted_names
from recbole_ext.data.sources.conversion import Source
from recbole_ext.data.sources.count_line import Line, is_count_line
from recbole_ext.data.sources.options import FileOptions
from recbole_ext.data.sources.table import Reject, Rows, Table
from recbole_ext.data.sources.text_file import lines_of
from recbole_ext.data.sources.user_tables import only_table, read_attributes

_COLUMNS = ["user_id", "item_id"]
_SIGNS = "\t,;|"
_LINES_SEARCHED = 50
_WRAPPING = " \t\r\n\"'[]"


def read(path: Path, items: Path | None, options: FileOptions) -> Source:
    """A line for each user: the user's id, and then the items in their order."""
    file, skipped = only_table(path), options.skip_lines or 0
    head = list(islice(enumerate(lines_of(file, options.encoding), 1), skipped, skipped + _LINES_SEARCHED))
    head = [(number, line) for number, line in head if line.strip(_WRAPPING + _SIGNS)]
    if not head:
        raise DataError(f"{file} is empty. It needs a line for each user.")
    # Where a sign stands between the items, their ids may hold spaces.
    signs = (sign for sign in _SIGNS if any(_parts_items(sign, line.strip()) for _, line in head))
    sign = options.separator or next(signs, None)
    between = re.compile(r"[\s,;|]+" if sign in (None, " ") else re.escape(str(sign)))

    def split(line: str) -> Line:
        user, *rest = re.split(rf":\s|\t|{between.pattern}", line.strip(), maxsplit=1)
        cells = (cell.strip(_WRAPPING) for cell in between.split("".join(rest)))
        return user.strip(_WRAPPING).removesuffix(":"), list(filter(None, cells))

    def lines(above: int) -> Iterator[tuple[int, Line]]:
        for number, line in islice(enumerate(lines_of(file, options.encoding), 1), above, None):
            if line.strip(_WRAPPING + _SIGNS):
                yield number, split(line)

    usual = [[*wanted_names("user_id", options.user_column), "id"]]
    headers = [number for number, line in head if is_header([split(line)[0]], usual)]
    first, line = head[0]
    if headers:
        skipped = headers[0]
        for name in split(dict(head)[skipped])[1]:
            if re.fullmatch("(time(stamp)?|date|rating|score)s?", column_key(name)):
                raise DataError(
                    f"{file} has the column {name!r}, whose values would be taken for items. Remove it, or "
                    "write a row for each event and use `convert table`."
                )
    elif options.skip_lines is None:
        below = (each for _, each in lines(first))
        skipped = first if is_count_line(file, line, below, could_be_row=bool(split(line)[1])) else 0

    def rows(columns: Sequence[str], reject: Reject) -> Rows:
        for number, (user, own) in lines(skipped):
            for item in own:
                yield number, [user if column == _COLUMNS[0] else item for column in columns]

    user, own = next((each for _, each in lines(skipped) if each[1]), ("", [""]))
    notes = [f"The first user is {user[:40]!r}, whose first item is {own[0][:40]!r}."]
    notes += [f"Lines above the rows of {file.name}, which were not read: {skipped}."] * bool(skipped)
    if all(re.fullmatch(r"[\w-]+:[\d.]+", item) for item in own):
        notes.append(
            f"Warning: {own[0][:40]!r} was read as one id. If it holds an item and a rating, write a row for "
            "each event and use `convert table`."
        )
    table = Table(str(file), _COLUMNS, rows, notes)
    return Source(table, read_attributes(items, options) if items else None, is_ordered=True)


def _parts_items(sign: str, line: str) -> bool:
    """The first sign of a line only ends the user's id."""
    return sign in "".join(re.split(rf":\s|[{_SIGNS}]", line, maxsplit=1)[1:])
