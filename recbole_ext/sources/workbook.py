"""Excel's .xlsx files."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, time
from itertools import islice
from typing import Any
from xml.etree.ElementTree import ParseError

from recbole_ext.errors import DataError, suggest
from recbole_ext.sources.columns import is_header
from recbole_ext.sources.table import Reject, Rows, Table
from recbole_ext.sources.text_file import File, unpacked

LARGEST_UNPACKED = 2**31
_ROWS_SEARCHED = 50


def read_workbook(file: File, sheet: str | None, columns: str | None, keys: list[list[str]]) -> Table:
    """The table is on the one sheet that has a header with a name from each list of `keys`."""
    with _opened(file) as book:
        heads = {each.title: list(islice(_rows(each), _ROWS_SEARCHED)) for each in book.worksheets}
    if sheet is not None and sheet not in heads:
        raise DataError(f"{file} has no sheet {sheet!r}. {suggest(sheet, heads)}")
    heads = {name: head for name, head in heads.items() if head and sheet in (None, name)}
    fitting = {
        name: found
        for name, head in heads.items()
        if (found := [row for row in head if is_header(row[1], keys)])
    }
    candidates = fitting or heads
    if len(candidates) != 1:
        raise DataError(
            f"{file} has the sheets {', '.join(map(repr, candidates))}, and any may be the table. Name the "
            "interactions' sheet with --sheet, and save an item or user table in a file of its own."
            if candidates
            else f"{file} is empty. It needs a row for each row of the table."
        )
    ((sheet, ((above, header), *_)),) = candidates.items()
    if columns and not fitting:
        above, header = 0, columns.split(",")
    names = ["" if cell is None else str(cell).strip() for cell in header]

    def rows(wanted: Sequence[str], reject: Reject) -> Rows:
        places = [names.index(column) for column in wanted]
        with _opened(file) as book:
            for number, cells in _rows(book[sheet]):
                if number > above and cells == header:
                    reject(f"row {number}", "the row repeats the header")
                elif number > above:
                    yield f"row {number}", [cells[place] if place < len(cells) else None for place in places]

    notes = [f"Read the sheet {sheet!r} of {file.name}."] * (len(heads) > 1)
    if titles := sum(number < above for number, _ in heads[sheet]):
        notes.append(f"Rows above the header of {file.name}, which were not read: {titles}.")
    return Table(str(file), [name for name in names if name], rows, notes)


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """Those that are not empty, with their numbers."""
    # Some programs state a wrong size, which would cut the table short.
    sheet.reset_dimensions()
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        if any(cell is not None and str(cell).strip() for cell in cells):
            yield (
                number,
                [
                    cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell
                    for cell in cells
                ],
            )


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    # Other conversions should not pay for this import.
    from openpyxl import load_workbook

    with unpacked(file) as raw:
        if sum(entry.file_size for entry in zipfile.ZipFile(raw).infolist()) > LARGEST_UNPACKED:
            raise DataError(f"{file} unpacks to more than the limit of 2 GiB. Save the sheet as CSV.")
        try:
            with warnings.catch_warnings(action="ignore"):
                book = load_workbook(raw, read_only=True, data_only=True)
            with closing(book):
                yield book
        except (KeyError, ParseError, OSError) as error:
            raise DataError(f"{file} is not a whole workbook ({error}). Save it again, or as CSV.") from None
