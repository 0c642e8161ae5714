"""Published tables in, atomic files out."""

import csv
from pathlib import Path

import pandas as pd

from recbole_ext.errors import DataError
from recbole_ext.files import replacing


def read_columns(path: Path, separator: str, fields: list[str]) -> pd.DataFrame:
    try:
        return pd.read_csv(path, sep=separator, usecols=fields, dtype=str, na_filter=False)[fields]
    except (OSError, ValueError) as error:
        raise DataError(
            f"Cannot read {path} ({str(error).strip()}). It must have the columns {', '.join(fields)}, "
            f"separated by {separator!r}."
        ) from None


def on_one_line(table: pd.DataFrame) -> pd.DataFrame:
    """Each run of spaces, tabs and line breaks becomes one space."""
    return table.apply(lambda column: column.str.split().str.join(" "))


def write_atomic(table: pd.DataFrame, types: dict[str, str], folder: Path, suffix: str) -> None:
    """Write a file of the data set that `folder` is named after."""
    folder.mkdir(parents=True, exist_ok=True)
    header = [f"{field}:{kind}" for field, kind in types.items()]
    with replacing(folder / f"{folder.name}.{suffix}") as draft:
        table.to_csv(draft, sep="\t", header=header, index=False, quoting=csv.QUOTE_NONE, quotechar=None)
