"""The columns of the item file, as a saved model keeps them for filtering."""

from logging import getLogger
from pathlib import Path
from typing import Any, TypedDict

from recbole_ext.common.errors import DataError
from recbole_ext.data.files import atomic
from recbole_ext.data.files.atomic_rows import as_cell, read_whole
from recbole_ext.data.sources.columns import title_fields

from recbole.config import Config


class Column(TypedDict):
    """RecBole's type, and a cell for each of RecBole's item numbers, spelt as in an atomic file."""

    type: str
    cells: list[str]


ItemTable = dict[str, Column]


def read_item_table(dataset: Any, items: list[str]) -> ItemTable:
    try:
        return items_in(Path(dataset.dataset_path) / f"{dataset.dataset_name}.item", dataset.config, items)
    except DataError as error:
        getLogger().warning(f"The saved model will have no titles, and no columns to filter by. {error}")
        return {}


def items_in(path: Path, config: Config, items: list[str]) -> ItemTable:
    """With a cell for each of `items`. Empty if there is no such file."""
    key = config["ITEM_ID_FIELD"]
    if not path.is_file() or key not in atomic.read_header(path, config):
        return {}
    rows, types = read_whole(path, config)
    rows = rows.drop_duplicates(key)
    return {
        str(field): {"type": types[str(field)], "cells": list(map(as_cell, cells.tolist()))}
        for field, cells in rows.set_index(key).reindex(items).items()
    }


def as_labels(column: Column, separator: str) -> Column:
    """A column of single labels as one that may have several in a cell."""
    return Column(type="token_seq", cells=[cell.replace(separator, "_") for cell in column["cells"]])


def titles_in(table: ItemTable) -> list[str] | None:
    titles = (table[field] for field in title_fields(table))
    return next((column["cells"] for column in titles if column["type"].startswith("token")), None)
