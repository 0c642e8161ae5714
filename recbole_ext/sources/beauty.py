"""Amazon Beauty, the 2014 5-core of Ruining He and Julian McAuley (2016), as two tables."""

from pathlib import Path

from recbole_ext.sources.tables import on_one_line, read_columns, write_atomic

_EVENTS = {"user_id": "token", "item_id": "token", "timestamp": "float"}
_ITEMS = {"item_id": "token", "brand": "token", "categories": "token_seq", "title": "token_seq"}


def convert(events_file: Path, items_file: Path, folder: Path) -> None:
    """Write the atomic files of the data set that `folder` is named after. Categories are split by |."""
    events = on_one_line(read_columns(events_file, "\t", list(_EVENTS)))
    items = on_one_line(read_columns(items_file, ",", list(_ITEMS)))
    items["categories"] = items["categories"].str.replace(" ", "_").str.replace("|", " ")
    write_atomic(events, _EVENTS, folder, "inter")
    write_atomic(items, _ITEMS, folder, "item")
