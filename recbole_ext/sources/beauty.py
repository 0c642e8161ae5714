"""Amazon Beauty, the 2014 5-core of Ruining He and Julian McAuley (2016), as two tables."""

import csv
from pathlib import Path

import pandas as pd

from recbole_ext.errors import DataError
from recbole_ext.files import replacing

_EVENTS = {"user_id": "token", "item_id": "token", "timestamp": "float"}
_ITEMS = {"item_id": "token", "brand": "token", "categories": "token_seq", "title": "token_seq"}


def convert(events_file: Path, items_file: Path, folder: Path) -> None:
    """Write the atomic files of the data set that `folder` is named after. Categories are split by |."""
    events, items = _read(events_file, "\t", _EVENTS), _read(items_file, ",", _ITEMS)
    items["categories"] = items["categories"].str.replace(" ", "_").str.replace("|", " ")
    folder.mkdir(parents=True, exist_ok=True)
    for table, types, suffix in ((events, _EVENTS, "inter"), (items, _ITEMS, "item")):
        header = [f"{field}:{kind}" for field, kind in types.items()]
        with replacing(folder / f"{folder.name}.{suffix}") as draft:
            table.to_csv(draft, sep="\t", header=header, index=False, quoting=csv.QUOTE_NONE, quotechar=None)


def _read(path: Path, separator: str, fields: dict[str, str]) -> pd.DataFrame:
    try:
        table = pd.read_csv(path, sep=separator, usecols=list(fields), dtype=str, na_filter=False)
    except (OSError, ValueError) as error:
        raise DataError(
            f"Cannot read {path} ({str(error).strip()}). It must have the columns {', '.join(fields)}, "
            f"separated by {separator!r}."
        ) from None
    return table[list(fields)].apply(lambda column: column.str.split().str.join(" "))
