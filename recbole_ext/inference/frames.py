"""A caller's DataFrames, as the runtime's tables."""

from typing import Any

from recbole_ext.data.sources.frames import read_frame
from recbole_ext.data.sources.table import Table
from recbole_ext.runtime.tables import Given, records


def opened(given: Any, name: str) -> Given:
    """`given` may also be a list of rows, or a table that a command has opened."""
    if isinstance(given, Table):
        return Given(given)
    if isinstance(given, list) and all(isinstance(row, dict) for row in given):
        return records(given, name)
    return Given(read_frame(given, f"`{name}`"), len(given))
