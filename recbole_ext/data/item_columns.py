"""The columns of the item file, as a saved model keeps them for filtering."""

from typing import TypedDict

from recbole_ext.data.sources.columns import title_fields


class Column(TypedDict):
    """RecBole's type, and a cell for each of RecBole's item numbers, spelt as in an atomic file."""

    type: str
    cells: list[str]


ItemTable = dict[str, Column]


def as_labels(column: Column, separator: str) -> Column:
    """A column of single labels as one that may have several in a cell."""
    return Column(type="token_seq", cells=[cell.replace(separator, "_") for cell in column["cells"]])


def titles_in(table: ItemTable) -> list[str] | None:
    titles = (table[field] for field in title_fields(table))
    return next((column["cells"] for column in titles if column["type"].startswith("token")), None)
