"""The tables that a saved model is given: from a file, from memory or in a request."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import StringIO
from logging import getLogger
from typing import Any, NamedTuple

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.events import for_python
from recbole_ext.data.sources.nested_events import with_events
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.table import BadRows, Reject, Rows, Table

WARNING = "Warning: "
# The limits of a table that a saved model is given. docs/production.md states them.
MOST_ROWS_HELD, MOST_CELLS_HELD, MOST_TEXT_HELD = 1_000_000, 10_000_000, 250_000_000


class Given(NamedTuple):
    """A table in memory has a `length`. The messages about any other name the flags of a command."""

    table: Table
    length: int | None = None


def records(rows: Sequence[dict[str, Any]], name: str) -> Given:
    """Each key of any row is a column. Rows are counted from 0, as a DataFrame's are."""

    def read(columns: Sequence[str], reject: Reject) -> Rows:
        for place, row in enumerate(rows):
            if any(cell is not None for cell in row.values()):
                yield f"row {place}", [row.get(column) for column in columns]

    return Given(Table(f"`{name}`", list({key: None for row in rows for key in row}), read), len(rows))


def _within_limits(table: Table, rows: Rows) -> Rows:
    cell_count = characters = 0
    for count, row in enumerate(rows, 1):
        cell_count += len(row[1])
        for cell in row[1]:
            if type(cell) is str:
                characters += len(cell)
        if count > MOST_ROWS_HELD or cell_count > MOST_CELLS_HELD or characters > MOST_TEXT_HELD:
            raise DataError(
                f"{table.name} is past the limit of {MOST_ROWS_HELD:,} rows, {MOST_CELLS_HELD:,} cells or "
                f"{MOST_TEXT_HELD:,} characters that a saved model takes at once. Give it in parts, or "
                "convert it with the other data and refit."
            )
        yield row


def held(table: Table) -> Table:
    """The same table, for rows that are kept in memory and not streamed."""
    return replace(table, rows=lambda columns, reject: _within_limits(table, table.rows(columns, reject)))


@contextmanager
def table_of(
    given: Given, options: ValueOptions, has_events: bool = False
) -> Iterator[tuple[Table, BadRows]]:
    """Its warnings are logged at the end."""
    table, is_file = given.table, given.length is None
    worded = str if is_file else for_python
    try:
        if has_events:
            table = held(table if is_file else with_events(table, options))
        yield table, (bad := BadRows(table, StringIO() if options.skip_bad_rows else None))
    except DataError as error:
        raise DataError(worded(str(error))) from None
    if bad.count:
        getLogger().warning(
            worded(f"Bad rows of {table.name}, which were left out: {bad.count:,}{bad.listing()}")
        )
    for note in (note for note in table.notes if note.startswith(WARNING)):
        getLogger().warning(worded(note.removeprefix(WARNING)))
