"""The cells of a workbook's sheets, as a spreadsheet shows them."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, time
from functools import cache
from typing import Any
from xml.etree.ElementTree import ParseError

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import get_column_letter

# The public reader hides which cells are formulas, stops at a NaN, and pads rows and gaps of any size.
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.archives import size_of
from recbole_ext.data.sources.limits import (
    LARGEST_WORKBOOK,
    LAST_SHEET_ROW,
    LONGEST_ROW,
    check_expansion,
    check_width,
)
from recbole_ext.data.sources.text_file import File, unpacked

_AS_CSV = "Save the sheet as CSV."
_BYTES_AT_ONCE = 2**20
_TABULAR_PART = re.compile(rb"<(?:\w+:)?(?:worksheet|sst)[\s>]")
# The tags that begin a row, a text, or one of the many notes after a sheet's last row.
_RECORD = re.compile(rb"<(?:\w+:)?(?:row|si|hyperlink|mergeCell|conditionalFormatting|dataValidation)[\s>/]")
_TO_BE_COMPUTED = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")
# A format is made of quoted or escaped text, padding or colours, and single signs.
_FORMAT_PIECE = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[[^]$]*\]|(.)')
_DIGIT = None


@dataclass(frozen=True)
class Uncomputed:
    """A formula whose value the workbook does not hold."""

    cell: str


class _Parser(WorkSheetParser):
    def __init__(self, source: Any, sheet: Any, name: str, zero_is_no_value: bool) -> None:
        book = sheet.parent
        super().__init__(
            source, sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats
        )
        self._name, self._zero_is_no_value = name, zero_is_no_value
        self._layout_of = cache(
            lambda style: _layout(ReadOnlyCell(sheet, 1, 1, None, "n", style).number_format)
        )

    def parse_row(self, row: Any) -> tuple[int, list[Any]]:
        check_width(f"A row of {self._name}", len(row))
        self.row_dimensions.clear()
        return super().parse_row(row)

    def parse_cell(self, element: Any) -> tuple[int, Any]:
        """The column's number, and the value."""
        stored = element.findtext(VALUE_TAG)
        try:
            cell = super().parse_cell(element)
        except ValueError:
            if not stored:
                raise
            # Scripts write NaN and INF as numbers. As text, they are judged like those of a CSV file.
            return self.col_counter, stored
        value = cell["value"]
        if not value and element.find(FORMULA_TAG) is not None:
            is_empty_text = stored is not None and element.get("t") in ("str", "s")
            if (value is None and not is_empty_text) or (self._zero_is_no_value and value == 0):
                value = Uncomputed(f"{get_column_letter(cell['column'])}{cell['row']}")
        elif isinstance(value, datetime) and value.time() == time():
            value = value.date()
        if cell["style_id"] and type(value) in (int, float) and value >= 0 and not value % 1:
            layout = self._layout_of(cell["style_id"])
            value = _shown(int(value), layout) if layout else value
        return cell["column"], value


class Workbook:
    def __init__(self, file: File, book: Any, zero_is_no_value: bool) -> None:
        self._file, self._book, self._zero_is_no_value = file, book, zero_is_no_value
        self.sheets: list[str] = [sheet.title for sheet in book.worksheets]

    def rows(self, name: str) -> Iterator[tuple[int, dict[int, Any]]]:
        """Those that are not empty, with their numbers. A row has its filled cells by their place, from 0."""
        sheet, where = self._book[name], f"the sheet {name!r} of {self._file}"
        packed, characters = size_of(self._file), 0
        with sheet._get_source() as source:
            parser = _Parser(source, sheet, where, self._zero_is_no_value)
            for count, (number, cells) in enumerate(parser.parse(), 1):
                if max(count, number) > LAST_SHEET_ROW:
                    raise DataError(
                        f"{self._file} has a row {max(count, number):,} on the sheet {name!r}, and the limit "
                        f"is {LAST_SHEET_ROW:,}. Delete the rows below the table, or export it as CSV."
                    )
                filled = {
                    column - 1: cell for column, cell in cells if cell is not None and str(cell).strip()
                }
                # A workbook stores a repeated text only once.
                length = sum(len(cell) for cell in filled.values() if type(cell) is str)
                if length >= LONGEST_ROW:
                    raise _too_long(self._file)
                characters += length
                check_expansion(self._file, packed, characters, _AS_CSV)
                if filled:
                    yield number, filled


@contextmanager
def opened(file: File) -> Iterator[Workbook]:
    with unpacked(file) as raw:
        try:
            archive = zipfile.ZipFile(raw)
            _check_sizes(file, archive)
            # XlsxWriter, which pandas uses, stores 0 for each formula and asks for all to be computed.
            zero_is_no_value = any(
                _TO_BE_COMPUTED.search(archive.read(part))
                for part in archive.namelist()
                if part.endswith("workbook.xml")
            )
            with warnings.catch_warnings(action="ignore"):
                book = load_workbook(raw, read_only=True, data_only=True)
            with closing(book):
                yield Workbook(file, book, zero_is_no_value)
        except DataError:
            raise
        except (LookupError, ParseError, OSError, ValueError, TypeError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise DataError(f"{file} is not a whole workbook ({cause}). Save it again, or as CSV.") from None


def _check_sizes(file: File, archive: zipfile.ZipFile) -> None:
    size = sum(entry.file_size for entry in archive.infolist())
    if size > LARGEST_WORKBOOK:
        raise DataError(f"{file} unpacks to more than the limit of 2 GiB. {_AS_CSV}")
    check_expansion(file, size_of(file), size, _AS_CSV)
    # The XML parser would hold a whole row in memory before its length could be known.
    for entry in (entry for entry in archive.infolist() if entry.file_size >= LONGEST_ROW):
        with archive.open(entry) as part:
            piece, length = part.read(_BYTES_AT_ONCE), 0
            if not _TABULAR_PART.search(piece):
                continue
            while piece:
                length = 0 if _RECORD.search(piece) else length + len(piece)
                if length >= LONGEST_ROW:
                    raise _too_long(file)
                piece = part.read(_BYTES_AT_ONCE)


def _too_long(file: File) -> DataError:
    return DataError(f"A row or a cell of {file} reaches the limit of {LONGEST_ROW:,} bytes. Shorten it.")


def _layout(number_format: str) -> list[str | None] | None:
    """The digits and the text of a format that pads a code with zeros, such as 00000 or "SKU-"000-000."""
    layout: list[str | None] = []
    for quoted, escaped, sign in _FORMAT_PIECE.findall(number_format):
        if sign == ";":
            break
        if sign == "0":
            layout.append(_DIGIT)
        elif sign and sign in ".,%/?[Ee$":
            return None
        elif sign != "#":
            layout.append(quoted or escaped or sign)
    # Text after the digits is a unit.
    filled = [piece for piece in layout if piece not in ("", " ")]
    return layout if layout.count(_DIGIT) > 1 and filled[-1] is _DIGIT else None


def _shown(number: int, layout: list[str | None]) -> str:
    places = layout.count(_DIGIT)
    text = str(number).zfill(places)
    # The first place takes any digits that the format has no place for.
    digits = iter([text[: len(text) - places + 1], *text[len(text) - places + 1 :]])
    return "".join(next(digits) if piece is _DIGIT else piece for piece in layout).strip()
