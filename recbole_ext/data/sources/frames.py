"""Tables whose cells have types: DataFrames and Parquet files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow.parquet import ParquetFile

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.parquet_batches import bounded_batches
from recbole_ext.data.sources.table import Reject, Rows, Table
from recbole_ext.data.sources.text_file import File, unpacked
from recbole_ext.data.sources.typed_cells import TypedColumn

_ROWS_AT_ONCE = 16_384


def read_frame(frame: pd.DataFrame, name: str) -> Table:
    """A row is named by its label in the index."""
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"{name} is a {type(frame).__name__}, but must be a pandas DataFrame.")
    indexed = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = frame.reset_index(indexed) if indexed else frame

    notes: list[str] = []
    names = list(map(str, frame.columns.tolist()))
    typed = {column: TypedColumn(column, notes) for column in names}

    # The start is read several times, to settle each column's spelling.
    @lru_cache(1)
    def part_at(start: int) -> tuple[list[Any], list[pd.Series], dict[str, Sequence[Any]]]:
        part = frame.iloc[start : start + _ROWS_AT_ONCE] if len(frame) > _ROWS_AT_ONCE else frame
        columns = [column for _, column in part.items()]
        # Looking for empty rows is slow, and one full column rules them out.
        if all(pd.isna(column.array).any() for column in columns):
            part = part.dropna(how="all")
            columns = [column for _, column in part.items()]
        return part.index.tolist(), columns, {}

    def rows(columns: Sequence[str], reject: Reject) -> Rows:
        for start in range(0, len(frame), _ROWS_AT_ONCE):
            labels, cells, spelt = part_at(start)
            for column in (column for column in columns if column not in spelt):
                spelt[column] = typed[column].spell(_cells_of(cells[names.index(column)]))
            yield from _rows_of(labels, [spelt[column] for column in columns])

    return Table(name, names, rows, notes)


def read_parquet(file: File, typed: dict[str, TypedColumn]) -> Table:
    """Rows are counted from 1. The parts of a table share `typed`, so that they spell their ids alike."""
    with _opened(file) as raw:
        names = ParquetFile(raw).schema_arrow.names
    notes: list[str] = []
    for name in names:
        typed.setdefault(name, TypedColumn(name, notes))

    def rows(columns: Sequence[str], reject: Reject) -> Rows:
        done = 0
        with _opened(file) as raw:
            for batch in bounded_batches(file, raw, list(dict.fromkeys(columns))):
                cells = [typed[column].spell(_cells_in(batch.column(column))) for column in columns]
                yield from _rows_of(range(done + 1, done + 1 + len(batch)), cells)
                done += len(batch)

    return Table(str(file), names, rows, notes)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    try:
        with unpacked(file) as raw:
            yield raw
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        # Arrow reports damaged pages as an OSError with no number.
        if isinstance(error, OSError) and error.errno:
            raise
        cause = str(error).partition("\n")[0]
        raise DataError(f"{file} is not a whole Parquet file ({cause}). Export it again.") from None


def _cells_of(column: pd.Series) -> Sequence[Any]:
    # Python's floats would turn the 32-bit 4.1 into 4.099999904632568.
    return column.to_numpy() if column.dtype == "float32" else column.tolist()


def _cells_in(column: pyarrow.Array) -> Sequence[Any]:
    """Lists are built from their entries, because pandas makes floats of the ids in a list with a gap."""
    if isinstance(column, pyarrow.ExtensionArray):
        return _cells_in(column.storage)
    if isinstance(column, pyarrow.StructArray):
        keys = [field.name for field in column.type]
        cells: list[Any] = [
            dict(zip(keys, row, strict=True)) for row in zip(*map(_cells_in, column.flatten()), strict=True)
        ]
    elif isinstance(column, pyarrow.ListArray | pyarrow.LargeListArray):
        entries, ends = list(_cells_in(column.values)), column.offsets.to_pylist()
        cells = [entries[start:end] for start, end in pairwise(ends)]
    else:
        return _cells_of(column.to_pandas(integer_object_nulls=True))
    for place in np.flatnonzero(column.is_null().to_numpy(zero_copy_only=False)):
        cells[place] = None
    return cells


def _rows_of(labels: Iterable[Any], columns: Sequence[Sequence[Any]]) -> Rows:
    return zip((f"row {label}" for label in labels), zip(*columns, strict=True), strict=True)
