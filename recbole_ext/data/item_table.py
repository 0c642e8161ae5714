"""The columns of the item file, as a saved model keeps them for filtering."""

from logging import getLogger
from pathlib import Path
from typing import Any, TypedDict

import pandas as pd

from recbole_ext.data.files import atomic
from recbole_ext.data.files.atomic_rows import read_table
from recbole_ext.errors import DataError
from recbole_ext.sources.columns import title_fields
from recbole_ext.sources.values import spelt


class Column(TypedDict):
    """RecBole's type, and a cell for each of RecBole's item numbers, spelt as in an atomic file."""

    type: str
    cells: list[str]


ItemTable = dict[str, Column]


def read_item_table(dataset: Any, items: list[str]) -> ItemTable:
    path = Path(dataset.dataset_path) / f"{dataset.dataset_name}.item"
    if not path.is_file():
        return {}
    try:
        types = atomic.read_header(path, dataset.config)
        if dataset.iid_field not in types:
            return {}
        rows = read_table(path, dataset.config, [":".join(column) for column in types.items()], set())
    except DataError as error:
        getLogger().warning(f"The saved model will have no titles, and no columns to filter by. {error}")
        return {}
    rows = rows.set_axis(list(types), axis=1).drop_duplicates(dataset.iid_field)
    return {
        str(field): {"type": types[str(field)], "cells": list(map(_spelt, cells.tolist()))}
        for field, cells in rows.set_index(dataset.iid_field).reindex(items).items()
    }


def _spelt(cell: str | float) -> str:
    return cell if isinstance(cell, str) else "" if pd.isna(cell) else spelt(cell)


def titles_in(table: ItemTable) -> list[str] | None:
    titles = (table[field] for field in title_fields(table))
    return next((column["cells"] for column in titles if column["type"].startswith("token")), None)


def with_updated_columns(facts: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    """A refit's facts, with the columns that only `update` gave. Where the item file has one, it counts."""
    table, places = dict(facts["item_table"]), pd.Index(earlier["items"][1:]).get_indexer(facts["items"][1:])
    carried = [field for field in earlier["updated_columns"] if field not in table]
    for field in earlier["updated_columns"]:
        column = earlier["item_table"][field]
        cells = ["", *(column["cells"][1 + place] if place >= 0 else "" for place in places)]
        if field in carried:
            table[field] = Column(type=column["type"], cells=cells)
        elif lost := sum(
            then not in ("", now) for then, now in zip(cells, table[field]["cells"], strict=True)
        ):
            getLogger().warning(
                f"The column {field} was changed by update, and now has the item file's values, which differ "
                f"in {lost:,} of the items. If those are older, give update the table again."
            )
    return facts | {"item_table": table, "titles": titles_in(table), "updated_columns": carried}
