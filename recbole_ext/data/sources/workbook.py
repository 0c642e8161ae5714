"""Excel's .xlsx files."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from recbole_ext.common.errors import DataError, suggest
from recbole_ext.data.sources.header_row import Candidate, find_header, names_row
from recbole_ext.data.sources.sheet_cells import Uncomputed, opened
from recbole_ext.data.sources.table import Reject, Rows, Table, places_of
from recbole_ext.data.sources.text_file import File

_ROWS_SEARCHED = 50


def read_workbook(
    file: File, sheet: str | None, columns: str | None, keys: list[list[str]], skip_lines: int | None = None
) -> Table:
    """The table is on the one sheet that has a header with a name from each list of `keys`."""
    with opened(file) as book:
        if sheet is not None and sheet not in book.sheets:
            raise DataError(f"{file} has no sheet {sheet!r}. {suggest(sheet, book.sheets)}")
        tops = {
            name: dict(islice((row for row in book.rows(name) if row[0] > (skip_lines or 0)), _ROWS_SEARCHED))
            for name in book.sheets
            if sheet in (None, name)
        }
    heads = {name: [_candidate(*row) for row in top.items()] for name, top in tops.items() if top}
    trusts_first = skip_lines is not None and not columns
    fitting = {
        name: found for name, head in heads.items() if (found := find_header(head, keys, trusts_first))
    }
    candidates = list(fitting or heads)
    if len(candidates) != 1:
        raise DataError(
            f"{file} has the sheets {', '.join(map(repr, candidates))}, and any may be the table. Name the "
            "interactions' sheet with --sheet, and save an item or user table in a file of its own."
            if candidates
            else f"{file} is empty. It needs a row for each row of the table."
        )
    (sheet,) = candidates
    if columns and not fitting:
        above, names, header = skip_lines or 0, [name.strip() for name in columns.split(",")], {}
    else:
        row = fitting.get(sheet) or names_row(file, heads[sheet], keys)
        above, names, header = row.number, row.cells, tops[sheet][row.number]
        _refuse_formulas(file, header.values(), ["" for _ in header])

    def rows(wanted: Sequence[str], reject: Reject) -> Rows:
        places = places_of(wanted, names)
        with opened(file) as book:
            for number, cells in book.rows(sheet):
                if number > above and cells == header:
                    reject(f"row {number}", "the row repeats the header")
                elif number > above:
                    values = list(map(cells.get, places))
                    _refuse_formulas(file, values, wanted)
                    yield f"row {number}", values

    notes = [f"Read the sheet {sheet!r} of {file.name}."] * (len(heads) > 1)
    if titles := sum(number < above for number in tops[sheet]):
        notes.append(f"Rows above the header of {file.name}, which were not read: {titles}.")
    return Table(str(file), [name for name in names if name], rows, notes)


def _candidate(number: int, cells: dict[int, Any]) -> Candidate:
    return Candidate(number, [str(cells.get(place, "")).strip() for place in range(max(cells) + 1)])


def _refuse_formulas(file: File, cells: Iterable[Any], columns: Sequence[str]) -> None:
    for cell, column in zip(cells, columns, strict=True):
        if isinstance(cell, Uncomputed):
            raise DataError(
                f"{file}, cell {cell.cell}{f' ({column})' if column else ''} is a formula with no stored "
                "value, because the program that wrote the file does not compute. Open the file in a "
                "spreadsheet, recalculate and save it, or write values in place of the formulas."
            )
