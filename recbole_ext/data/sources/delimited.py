"""CSV, TSV and the like, as spreadsheets and scripts write them."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product
from statistics import mode

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.columns import is_header
from recbole_ext.data.sources.count_line import is_count_line
from recbole_ext.data.sources.header_row import Candidate, find_header, names_row
from recbole_ext.data.sources.limits import LONGEST_ROW, MOST_COLUMNS, check_width
from recbole_ext.data.sources.options import FileOptions
from recbole_ext.data.sources.table import Reject, Rows, Table, places_of
from recbole_ext.data.sources.text_file import File, lines_of

_SEPARATORS = ("\t", ",", ";", "::", "|", " ")
_LINES_SEARCHED = 50
_MOST_NOTES = 5

# The first lines, as each separator parts them.
_Parted = dict[str, list[Candidate]]


@dataclass
class _Layout:
    file: File
    encoding: str | None
    separator: str
    lines_above: int
    header: list[str]
    quoted: bool = True
    notes: list[str] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        return islice(lines_of(self.file, self.encoding), self.lines_above, None)

    def records(self) -> Iterator[tuple[int, list[str]]]:
        first = self.lines_above + 1
        if not self.quoted:
            for number, line in enumerate(self.lines(), first):
                yield number, _split(line, self.separator)
            return
        number, length = first, 0

        def bounded() -> Iterator[str]:
            nonlocal length
            for line in self.lines():
                length += len(line)
                if length >= LONGEST_ROW:
                    raise _BrokenQuote(
                        f"{self.file}, line {number}: quotes join the next lines into a row that reaches "
                        f"the limit of {LONGEST_ROW:,} characters. Close the quote, or shorten the row."
                    )
                yield line

        # Arrow's reader gives no line numbers, and lets an unclosed quote swallow the rows below it.
        reader = csv.reader(bounded(), delimiter=self.separator, strict=True, skipinitialspace=True)
        try:
            for cells in reader:
                length = 0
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
        looks_like_rows = all(line.count(self.separator) == len(self.header) - 1 for line in lines)
        note = f"Check line {start} of {self.file.name}: quotes join {len(lines)} lines that look like rows."
        if looks_like_rows and note not in self.notes and len(self.notes) < _MOST_NOTES:
            self.notes.append(note)

    def rows(self, columns: Sequence[str], reject: Reject) -> Rows:
        header, width = self.header, 0
        places = places_of(columns, header)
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
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    head, skipped = _head(file, options), options.skip_lines or 0
    lines = {number: line for number, line in enumerate(head, 1) if number > skipped and line.strip()}
    if not lines:
        below = " below the lines that --skip_lines leaves out" if "".join(head).strip() else ""
        raise DataError(f"{file} is empty{below}. It needs a line for each row.")
    signs = [options.separator] if options.separator else _SEPARATORS
    parted = {sign: [_candidate(number, line, sign) for number, line in lines.items()] for sign in signs}
    header = _find_header(parted, keys, trusts_first=options.skip_lines is not None and not columns)
    if columns:
        if header and header[1].number == min(lines):
            raise DataError(f"{file} has a header on line {min(lines)}. Leave out the list of its columns.")
        layout = _without_header(file, options.encoding, columns, lines, signs)
        if options.skip_lines is None and len(keys) > 1:
            _skip_count_line(layout, keys)
    else:
        sign, row = header or _names_line(file, parted, keys)
        check_width(file, len(_cells(lines[row.number], sign)))
        layout = _Layout(file, options.encoding, sign, row.number, row.cells)
    if titles := sum(bool(line.strip()) for line in head[: layout.lines_above - (not columns)]):
        above = "rows" if columns else "header"
        layout.notes.append(f"Lines above the {above} of {file.name}, which were not read: {titles}.")

    has_quotes = '"' in "".join(head)
    if layout.separator == " " or len(layout.separator) > 1:
        layout.quoted = layout.separator == " " and has_quotes
    elif layout.separator == "\t" and (columns or '"' not in head[layout.lines_above - 1]):
        # The trial has notes of its own, which do not hold if it fails.
        layout.quoted = _quotes_enclose_cells(replace(layout, notes=[]))
        if has_quotes and not layout.quoted:
            layout.notes.append(f"Quotes in {file.name} were read as text.")
    return Table(str(file), [name for name in layout.header if name], layout.rows, layout.notes)


def _head(file: File, options: FileOptions) -> list[str]:
    head, length, skipped = [], 0, options.skip_lines or 0
    for number, line in enumerate(islice(lines_of(file, options.encoding), skipped + _LINES_SEARCHED), 1):
        head.append(line if number > skipped else line[:80])
        length += len(line) if number > skipped else 0
        if length > LONGEST_ROW:
            break
    return head


def _candidate(number: int, line: str, sign: str) -> Candidate:
    cells = [cell.strip() for cell in _cells(line, sign)[: MOST_COLUMNS + 1]]
    return Candidate(number, cells, is_prose=sign != " " and f"{sign} " in line)


def _find_header(parted: _Parted, keys: list[list[str]], trusts_first: bool) -> tuple[str, Candidate] | None:
    """The first header that any separator gives. Spaces come last, because they part a title's words too."""
    found = [
        (sign, row)
        for sign, rows in parted.items()
        if (row := find_header(rows, keys, trusts_first)) and _parts_best(sign, rows.index(row), parted)
    ]
    return min(found, key=lambda entry: (entry[0] == " ", entry[1].number), default=None)


def _parts_best(sign: str, index: int, parted: _Parted) -> bool:
    """False if another separator fits that line better, as a comma does in `7,The Movie Show,TV|Movie`."""
    widths = {each: [len(row.cells) for row in rows] for each, rows in parted.items()}
    fits = {each: (own.count(own[index]), own[index]) for each, own in widths.items()}
    rivals = [fit for each, fit in fits.items() if each not in (sign, " ") and fit[1] > 1]
    if sign != " ":
        return not index or all(fits[sign] >= rival for rival in rivals)
    lines_left = len(parted[sign]) - index
    return not rivals and (lines_left <= 2 or 2 * fits[sign][0] > lines_left)


def _names_line(file: File, parted: _Parted, keys: list[list[str]]) -> tuple[str, Candidate]:
    """The line whose cells a refusal lists, where no line has the usual names."""

    def fit(sign: str) -> tuple[bool, int, int]:
        widths = [len(row.cells) for row in parted[sign] if len(row.cells) > 1]
        width = mode(widths or [1])
        count = widths.count(width)
        return sign != " " and 2 * count >= len(parted[sign]), count, min(width, 2) if sign == " " else width

    sign = max(parted, key=fit)
    return sign, names_row(file, parted[sign], keys)


def _without_header(
    file: File, encoding: str | None, columns: str, lines: dict[int, str], signs: Sequence[str]
) -> _Layout:
    """Comments above the rows are passed over."""
    names = [name.strip() for name in columns.split(",")]
    first, *rest = [number for number, line in lines.items() if not _is_comment(line, signs)] or lines
    # A first line of numbers may count the rows, in a layout of its own.
    is_numeric = any("".join(map(str.strip, _cells(lines[first], sign))).isdecimal() for sign in signs)
    for number, sign in product([*rest[:1], first] if is_numeric else [first], signs):
        if len(_cells(lines[number], sign)) == len(names):
            return _Layout(file, encoding, sign, first - 1, names)
    raise DataError(
        f"{file}, line {first} does not have the {len(names)} columns {columns}. List every column in "
        "order, with any name for those to leave out, or give --separator or --skip_lines."
    )


def _is_comment(line: str, signs: Sequence[str]) -> bool:
    return all(sign.join(_cells(line, sign)).lstrip().startswith(("%", "# ")) for sign in signs)


def _skip_count_line(layout: _Layout, keys: list[list[str]]) -> None:
    line, width = next(layout.lines()), len(layout.header)
    user, item = (
        next((place for place, name in enumerate(layout.header) if is_header([name], [usual])), 0)
        for usual in keys
    )
    rows = (_split(each, layout.separator) for each in islice(layout.lines(), 1, None))
    below = ((cells[user].strip(), [cells[item].strip()]) for cells in rows if len(cells) == width)
    if is_count_line(layout.file, line, below, could_be_row=len(_split(line, layout.separator)) == width):
        layout.lines_above += 1


def _cells(line: str, separator: str) -> list[str]:
    if len(separator) > 1:
        return _split(line, separator)
    line = line.strip() if separator == " " else line
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _split(line: str, separator: str) -> list[str]:
    return line.split() if separator == " " else line.rstrip("\r\n").split(separator)


def _quotes_enclose_cells(layout: _Layout) -> bool:
    """Spreadsheets quote cells in TSV files, and scripts do not. A file that reads well as quoted is."""
    is_quoted, every_line_is_a_row = False, True
    for line in layout.lines():
        is_quoted = is_quoted or line.startswith('"') or '\t"' in line
        if line.count("\t") != len(layout.header) - 1 and line.strip():
            every_line_is_a_row = False
    try:
        return is_quoted and not any(
            every_line_is_a_row and any("\t" in cell for cell in cells) for _, cells in layout.records()
        )
    except _BrokenQuote:
        return False
