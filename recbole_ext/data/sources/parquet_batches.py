"""A Parquet file's rows in batches of a bounded size, however far its texts expand."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.archives import size_of
from recbole_ext.data.sources.limits import LARGEST_PARQUET_EXPANSION, LONGEST_ROW, check_expansion
from recbole_ext.data.sources.text_file import File

_MOST_ROWS, _MOST_BYTES = 16_384, 2**25
# For texts whose lengths cannot be known before they are unpacked.
_CAUTIOUS_ROWS = 16
# About the fewest bytes that they would take in a CSV file.
_SHORTEST_CELL, _SHORTEST_ROW = 2, 8
_REMEDY = "If it is the right file, leave out its long columns, or export it as CSV."


def bounded_batches(file: File, raw: Any, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """`raw` is the open `file`."""
    parquet, packed, wanted = ParquetFile(raw), size_of(file), set(columns)
    leaves = [leaf for leaf, path in enumerate(parquet.reader.column_paths) if path[0] in wanted]
    groups = [parquet.metadata.row_group(group) for group in range(parquet.num_row_groups)]
    chunks = [group.column(leaf) for group in groups for leaf in leaves]
    stated = sum(max(chunk.total_uncompressed_size, _SHORTEST_CELL * chunk.num_values) for chunk in chunks)
    check_expansion(file, packed, _SHORTEST_ROW * parquet.metadata.num_rows, _REMEDY)
    check_expansion(file, packed, stated, _REMEDY, LARGEST_PARQUET_EXPANSION)
    coded = ParquetFile(raw, metadata=parquet.metadata, read_dictionary=leaves)
    unpacked = done = 0
    for number, group in enumerate(groups):
        if not group.num_rows:
            continue
        longest = sum(_longest_row(file, coded, number, leaf) for leaf in leaves)
        rows = int(np.clip(_MOST_BYTES // max(longest, 1), 1, _MOST_ROWS))
        for batch in parquet.iter_batches(rows, [number], list(columns)):
            sizes = sum(map(_sizes, batch.columns), np.zeros(len(batch), np.int64))
            if sizes.max(initial=0) >= LONGEST_ROW:
                raise _too_long(f"{file}, row {done + 1 + sizes.argmax()}")
            unpacked, done = unpacked + int(sizes.sum()), done + len(batch)
            check_expansion(file, packed, unpacked, _REMEDY, LARGEST_PARQUET_EXPANSION)
            yield batch


def _longest_row(file: File, coded: ParquetFile, group: int, leaf: int) -> int:
    """About the most bytes that a row takes in one column. `coded` reads each repeated text only once."""
    rows, column = coded.metadata.row_group(group), coded.schema.column(leaf)
    chunk = rows.column(leaf)
    stored = chunk.total_uncompressed_size // rows.num_rows
    if stored >= LONGEST_ROW:
        raise _too_long(f"A row of {file}")
    if column.physical_type != "BYTE_ARRAY":
        return max(column.length, 8) * chunk.num_values // rows.num_rows
    if "DELTA_BYTE_ARRAY" in chunk.encodings:
        return max(stored, min(chunk.total_uncompressed_size, _MOST_BYTES // _CAUTIOUS_ROWS))
    if not any("DICTIONARY" in encoding for encoding in chunk.encodings):
        return stored
    if column.max_repetition_level:
        # A list may repeat a text any number of times, so each row is measured.
        batches = coded.iter_batches(_MOST_ROWS, [group], [column.path])
        longest = max(_sizes(batch.column(0)).max(initial=0) for batch in batches)
        if longest >= LONGEST_ROW:
            raise _too_long(f"A row of {file}")
        return int(longest)
    # The first row comes with the whole dictionary.
    cells = next(coded.iter_batches(1, [group], [column.path])).column(0)
    while pa.types.is_struct(cells.type):
        cells = cells.field(0)
    if pa.types.is_dictionary(cells.type) and len(cells.dictionary):
        return max(stored, int(_sizes(cells.dictionary).max()))
    return max(stored, min(chunk.total_uncompressed_size, _MOST_BYTES // _CAUTIOUS_ROWS))


def _sizes(cells: pa.Array) -> np.ndarray:
    """The bytes of each cell, once it is unpacked."""
    kind = cells.type
    if isinstance(cells, pa.ExtensionArray):
        return _sizes(cells.storage)
    if pa.types.is_dictionary(kind):
        places = cells.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        return np.append(_sizes(cells.dictionary), _SHORTEST_CELL)[places]
    if pa.types.is_struct(kind):
        return sum(map(_sizes, cells.flatten()), np.zeros(len(cells), np.int64))
    if isinstance(cells, pa.ListArray | pa.LargeListArray):
        ends = np.append(0, _sizes(cells.values).cumsum())
        return np.diff(ends[cells.offsets.to_numpy()])
    if "string" in str(kind) or "binary" in str(kind):
        if pa.types.is_nested(kind):
            return _sizes(cells.cast(pa.list_(kind.value_type)))
        return pc.binary_length(cells.cast(pa.large_binary())).fill_null(0).to_numpy() + 1
    return np.full(len(cells), _SHORTEST_CELL)


def _too_long(row: str) -> DataError:
    return DataError(f"{row} reaches the limit of {LONGEST_ROW:,} bytes. Shorten its cells, or leave it out.")
