"""What the publishers' readers share."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.archives import files_in, is_archive
from recbole_ext.data.sources.options import FileOptions
from recbole_ext.data.sources.table import Reject, Rows, Table
from recbole_ext.data.sources.text_file import File, lines_of
from recbole_ext.data.sources.user_tables import read_interactions, refuse_packed


def find_all(source: Path, *patterns: str) -> list[File]:
    """The files of these names in a folder or an archive. Any other file stands for itself."""
    if not source.is_dir() and not is_archive(source):
        refuse_packed(source)
        return [source]
    files = files_in(source)
    found = [file for file in files if _is_named(file, patterns)]
    if not found and source.is_dir():
        # Unpacking a download may leave another archive, as Yelp's does.
        for archive in sorted(filter(is_archive, files), key=lambda file: file.suffix.lower() == ".zip"):
            if found := [file for file in files_in(archive) if _is_named(file, patterns)]:
                break
    if not found:
        raise DataError(f"{source} holds no file named {' or '.join(patterns)}. Name the file itself.")
    return found


def find(source: Path, *patterns: str) -> File:
    first, *others = find_all(source, *patterns)
    if others:
        raise DataError(f"{source} holds both {first} and {others[0]}. Name the file that you mean.")
    return first


def beside(file: File, *patterns: str) -> File | None:
    return next(
        (other for other in sorted(file.parent.iterdir(), key=str) if _is_named(other, patterns)), None
    )


def first_line(file: File, encoding: str | None) -> str:
    return next((line.strip() for line in lines_of(file, encoding) if line.strip()), "")


def read_bare(file: File, options: FileOptions, columns: Sequence[str], separator: str) -> Table:
    """A file with no header."""
    layout = {"columns": options.columns or ",".join(columns), "separator": options.separator or separator}
    return read_interactions(file, options.model_copy(update=layout))


def reshaped(table: Table, columns: list[str], reshape: Callable[[dict[str, Any]], Sequence[Any]]) -> Table:
    """`reshape` turns a row, by column, into the cells of `columns`."""

    def rows(wanted: Sequence[str], reject: Reject) -> Rows:
        places = [columns.index(column) for column in wanted]
        for place, cells in table.rows(table.columns, reject):
            new = reshape(dict(zip(table.columns, cells, strict=True)))
            yield place, [new[index] for index in places]

    return Table(table.name, columns, rows, table.notes)


def split_lines(file: File, encoding: str, separator: str, columns: list[str]) -> Table:
    """Nothing is quoted, so the last column takes any further separators."""

    def rows(wanted: Sequence[str], reject: Reject) -> Rows:
        for number, line in enumerate(lines_of(file, encoding), 1):
            cells = line.rstrip("\r\n").split(separator, len(columns) - 1)
            if len(cells) == len(columns):
                yield number, [cells[columns.index(column)] for column in wanted]
            elif line.strip():
                reject(number, f"the line must hold {separator.join(columns)}")

    return Table(str(file), columns, rows)


def _is_named(file: File, patterns: Sequence[str]) -> bool:
    name = file.name.lower().removesuffix(".gz")
    return not name.startswith(".") and any(fnmatch(name, pattern) for pattern in patterns)
