"""Ratings with no header, as Zhu et al. (2020) give Douban's and as Amazon's ratings-only files are."""

from pathlib import Path

import pandas as pd

from recbole_ext.errors import DataError
from recbole_ext.sources.tables import write_atomic

_TYPES = {"user_id": "token", "item_id": "token", "rating": "float", "timestamp": "float"}


def convert(path: Path, separator: str, folder: Path) -> None:
    try:
        table = pd.read_csv(path, sep=separator, header=None, dtype=str, na_filter=False)
        if table.shape[1] not in (3, 4):
            raise ValueError(f"it has {table.shape[1]} columns")
        table.iloc[:, 2:].astype(float)
    except (OSError, ValueError) as error:
        raise DataError(
            f"Cannot read {path} ({str(error).strip()}). It must have no header, and on each line a user, "
            f"an item, a rating and perhaps a time, separated by {separator!r}."
        ) from None
    write_atomic(table, dict(list(_TYPES.items())[: table.shape[1]]), folder, "inter")
