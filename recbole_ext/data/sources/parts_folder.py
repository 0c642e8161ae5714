"""A table in several files, as Spark, Hive and Dask write it."""

import re
from collections.abc import Callable, Sequence
from pathlib import PurePath
from urllib.parse import unquote

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.table import Reject, Rows, Table, where_is
from recbole_ext.data.sources.text_file import File

_PART = re.compile(r"part[-._]?\d.*", re.IGNORECASE)
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_LOGS = ("_delta_log", ".hoodie")


def is_named_like_a_part(file: File) -> bool:
    return bool(_PART.fullmatch(file.name))


def is_bookkeeping(file: File, folder: File) -> bool:
    """Such as _SUCCESS, or what a failed task left in _temporary."""
    return any(step.startswith("_") and "=" not in step for step in _steps(file, folder))


def refuse_versioned(folder: File, files: Sequence[File]) -> None:
    steps = {step for file in files for step in _steps(file, folder)}
    if any(log in steps or (folder / log).is_dir() for log in _LOGS):
        raise DataError(
            f"{folder} is a Delta or Hudi table, whose files may hold deleted rows too. Export it as Parquet."
        )


def read_parts(folder: File, files: Sequence[File], read: Callable[[File], Table]) -> Table:
    """The parts follow one another by their numbers. A folder such as `day=3` gives its rows a column."""
    parts = [(file, read(file)) for file in sorted(files, key=_in_order_of_numbers)]
    first = parts[0][1]
    for file, part in parts:
        # A job may add a column over time. Files with names of their own are more likely other tables.
        if set(part.columns) != set(first.columns) and not is_named_like_a_part(file):
            raise DataError(
                f"{first.name} and {part.name} have different columns, so they are not parts of one table. "
                "Name the file that you mean."
            )
    own = [name for _, part in parts for name in part.columns if name not in first.columns]
    keys = [key for file, _ in parts for key in partition_of(file, folder) if key not in first.columns]
    notes = [f"Read the files of {folder.name or folder} as one table: {len(parts):,}."]

    def rows(columns: Sequence[str], reject: Reject) -> Rows:
        for file, part in parts:
            yield from _rows_of(part, file, folder, columns, reject)
            notes.extend(note for note in part.notes if note not in notes)

    return Table(str(folder), [*first.columns, *dict.fromkeys(own + keys)], rows, notes)


def _rows_of(part: Table, file: File, folder: File, columns: Sequence[str], reject: Reject) -> Rows:
    name, partition, present = "/".join(_steps(file, folder)), partition_of(file, folder), set(part.columns)
    # Some column must be read, to count the rows.
    stored = [column for column in columns if column in present] or part.columns[:1]
    for place, cells in part.rows(stored, lambda at, problem: reject(f"{name}, {where_is(at)}", problem)):
        if stored != columns:
            row = partition | dict(zip(stored, cells, strict=True))
            cells = list(map(row.get, columns))
        yield f"{name}, {where_is(place)}", cells


def _steps(file: File, folder: File) -> tuple[str, ...]:
    return PurePath(str(file)).relative_to(str(folder)).parts


def partition_of(file: File, folder: File) -> dict[str, str | None]:
    pairs = (step.split("=", 1) for step in _steps(file, folder)[:-1] if "=" in step)
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}


def _in_order_of_numbers(file: File) -> list[str | int]:
    return [int(piece) if place % 2 else piece for place, piece in enumerate(re.split(r"(\d+)", str(file)))]
