"""CSV, TSV and the like, as spreadsheets and scripts write them."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from recbole_ext.errors import DataError
from recbole_ext.sources.columns import is_header
from recbole_ext.sources.count_line import Line, is_count_line
from recbole_ext.sources.options import FileOptions
from recbole_ext.sources.table import Reject, Rows, Table
from recbole_ext.sources.text_file import LONGEST_LINE, File, lines_of

_SEPARATORS = ("\t", ",", ";", "::", "|", " ")
_LINES_SEARCHED = 50
_LONGEST_HEADER = 100_000
_MOST_NOTES = 5


@dataclass
class _Layout:
    file: File
    encoding: str | None
    separator: str
    lines_above: int
    header: list[str]
    quoted: bool = True
    notes: list[str] = field(default_factory=list)

    def records(self) -> Iterator[tuple[int, list[str]]]:
        lines, first = (
            islice(lines_of(self.file, self.encoding), self.lines_above, None),
            self.lines_above + 1,
        )
        if not self.quoted:
            for number, line in enumerate(lines, first):
                yield number, _split(line, self.separator)
            return
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        reader = csv.reader(lines, delimiter=self.separator, strict=True, skipinitialspace=True)
        number = first
        try:
            for cells in reader:
                yield number, cells
                start, number = number, first + reader.line_num
                if number > start + 1:
                    self._note_swallowed_rows(start, cells)
        except csv.Error as error:
            # It cannot be skipped, because there is no telling where the next row begins.
            raise _BrokenQuote(
                f"{self.file}, line {number}: a quote is out of place or never closed ({error}). "
                'Put the whole cell in quotes, and write each quote inside it as "".'
            ) from None

    def _note_swallowed_rows(self, start: int, cells: list[str]) -> None:
        lines = self.separator.join(cells).splitlines()
        if all(line.count(self.separator) == len(self.header) - 1 for line in lines):
            note = (
                f"Check line {start} of {self.file.name}: quotes join {len(lines)} lines that look like rows."
            )
            self.notes += [note] * (note not in self.notes and len(self.notes) < _MOST_NOTES)

    def rows(self, columns: Sequence[str], reject: Reject) -> Rows:
        header, width = self.header, 0
        places = [header.index(column) for column in columns]
        named = 1 + max(place for place, name in enumerate(header) if name)
        for number, cells in self.records():
            if not (cells and cells[0].strip()) and not "".join(cells).strip():
                continue
            if not width:
                # Some programs end each row, or only the header, with a separator.
                fits = len(cells) >= named and not "".join(cells[len(header) :]).strip()
                width = len(cells) if fits else len(header)
            if len(cells) != width or (width > len(header) and "".join(cells[len(header) :]).strip()):
                reject(number, f"the number of cells is {len(cells)}, but must be {width}")
            elif cells == header:
                reject(number, "the row repeats the header")
            else:
                yield number, [cells[place] for place in places]


class _BrokenQuote(DataError):
    pass


def read_delimited(file: File, options: FileOptions, columns: str | None, keys: list[list[str]]) -> Table:
    """Unless `columns` lists them, the header is the first line with one name from each list of `keys`."""
    encoding, separator = options.encoding, options.separator
    head = [line[:_LONGEST_HEADER] for line in islice(lines_of(file, encoding), _LINES_SEARCHED)]
    tries = [
        (number, sign, _header_cells(line, sign))
        for number, line in enumerate(head, 1)
        for sign in ([separator] if separator else _SEPARATORS)
        if line.strip()
    ]
    if not tries:
        raise DataError(f"{file} is empty. It needs a line for each row.")
    headers = [entry for entry in tries if is_header(entry[2], keys)]
    # A title such as "User and item ratings" would pass for a header of words.
    headers.sort(key=lambda entry: entry[1] == " ")
    if columns:
        tries = [entry for entry in tries if entry[0] > (options.skip_lines or 0)] or tries
        if headers and headers[0][0] == tries[0][0]:
            raise DataError(
                f"{file} has a header on line {headers[0][0]}. Leave out the list of its columns."
            )
        layout = _without_header(file, options, columns, tries)
        if options.skip_lines is None and len(keys) > 1:
            _skip_count_line(layout, head, keys)
    else:
        number, sign, cells = headers[0] if headers else max(tries[: len(_SEPARATORS)], key=_cell_count)
        layout = _Layout(file, encoding, sign, number, cells)
    table = Table(str(file), [name for name in layout.header if name], layout.rows)
    if titles := sum(bool(line.strip()) for line in head[: max(layout.lines_above - (not columns), 0)]):
        above = "rows" if columns else "header"
        table.notes.append(f"Lines above the {above} of {file.name}, which were not read: {titles}.")

    if layout.separator == " " or len(layout.separator) > 1:
        layout.quoted = layout.separator == " " and '"' in "".join(head)
    elif layout.separator == "\t" and (columns or '"' not in head[layout.lines_above - 1]):
        layout.quoted = _quotes_enclose_cells(layout)
        if not layout.quoted and '"' in "".join(head):
            table.notes.append(f"Quotes in {file.name} were read as text.")
    layout.notes = table.notes
    return table


def _without_header(
    file: File, options: FileOptions, columns: str, tries: list[tuple[int, str, list[str]]]
) -> _Layout:
    """Comments above the rows are passed over."""
    names = [name.strip() for name in columns.split(",")]
    tries = [entry for entry in tries if not "".join(entry[2]).startswith(("%", "# "))] or tries
    numbers = list(dict.fromkeys(number for number, _, _ in tries))
    # A first line of numbers may count the rows, in a layout of its own.
    is_numeric = any(number == numbers[0] and "".join(cells).isdecimal() for number, _, cells in tries)
    for wanted in (numbers[1:2] * is_numeric, numbers[:1]):
        for number, sign, cells in tries:
            if number in wanted and len(cells) == len(names):
                return _Layout(file, options.encoding, sign, numbers[0] - 1, names)
    raise DataError(
        f"{file}, line {numbers[0]} does not have the {len(names)} columns {columns}. List every column in "
        "order, with any name for those to leave out, or give --separator or --skip_lines."
    )


def _skip_count_line(layout: _Layout, head: list[str], keys: list[list[str]]) -> None:
    line, width = head[layout.lines_above], len(layout.header)
    user, item = (
        next((place for place, name in enumerate(layout.header) if is_header([name], [usual])), 0)
        for usual in keys
    )

    def below() -> Iterator[Line]:
        for each in islice(lines_of(layout.file, layout.encoding), layout.lines_above + 1, None):
            if len(cells := _split(each, layout.separator)) == width:
                yield cells[user].strip(), [cells[item].strip()]

    layout.lines_above += is_count_line(
        layout.file, line, below, len(_split(line, layout.separator)) == width
    )


def _cell_count(entry: tuple[int, str, list[str]]) -> int:
    return min(len(entry[2]), 2) if entry[1] == " " else len(entry[2])


def _header_cells(line: str, separator: str) -> list[str]:
    if len(separator) > 1:
        return [cell.strip() for cell in _split(line, separator)]
    line = line.strip() if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _split(line: str, separator: str) -> list[str]:
    return line.split() if separator == " " else line.rstrip("\r\n").split(separator)


def _quotes_enclose_cells(layout: _Layout) -> bool:
    """Spreadsheets quote cells in TSV files, and scripts do not. A file that reads well as quoted is."""
    lines = islice(lines_of(layout.file, layout.encoding), layout.lines_above, None)
    is_quoted, every_line_is_a_row = False, True
    for line in lines:
        is_quoted = is_quoted or line.startswith('"') or '\t"' in line
        if line.count("\t") != len(layout.header) - 1 and line.strip():
            every_line_is_a_row = False
    try:
        return is_quoted and not any(
            every_line_is_a_row and any("\t" in cell for cell in cells) for _, cells in layout.records()
        )
    except _BrokenQuote:
        return False
