"""Amazon's reviews and metadata of 2014, 2018 and 2023, from Julian McAuley's lab."""

import html
import re
from itertools import islice
from pathlib import Path
from typing import Any

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.conversion import Source
from recbole_ext.data.sources.json_lines import parse_json, parse_literal, read_json_lines
from recbole_ext.data.sources.options import FileOptions
from recbole_ext.data.sources.published.parts import first_line, read_bare, reshaped
from recbole_ext.data.sources.table import Table
from recbole_ext.data.sources.text_file import lines_of
from recbole_ext.data.sources.user_tables import JSON_ENDINGS, has_ending, read_attributes, read_interactions

_PRODUCT = re.compile(r"B[0-9A-Z]{9}|\d{9}[\dX]")
_LINES_SEARCHED = 100


def read(path: Path, items: Path | None, options: FileOptions) -> Source:
    """A category's reviews or its ratings-only CSV file. --items takes its metadata."""
    is_bare = has_ending(path, (".csv",)) and "rating" not in first_line(path, options.encoding)
    if is_bare and not options.columns:
        table = read_bare(path, options, _bare_columns(path, options), ",")
    else:
        table = read_interactions(path, options)
    return Source(table, _read_metadata(items, options) if items else None, keeps_unrated_items=False)


def _bare_columns(path: Path, options: FileOptions) -> list[str]:
    """The files of 2014 begin with the user, and those of 2018 with the item."""
    rows = [
        line.split(",") for line in islice(lines_of(path, options.encoding), _LINES_SEARCHED) if "," in line
    ]
    first, second = (sum(bool(_PRODUCT.fullmatch(row[place])) for row in rows) for place in (0, 1))
    if first == second:
        raise DataError(
            f"{path} has no header, and its ids do not show which column holds the products. Pass "
            "--columns=user,item,rating,timestamp for 2014, or --columns=item,user,rating,timestamp for 2018."
        )
    ids = ["item_id", "user_id"] if first > second else ["user_id", "item_id"]
    return [*ids, "rating", "timestamp"][: max(len(rows[0]), 3)]


def _read_metadata(path: Path, options: FileOptions) -> Table:
    if not has_ending(path, JSON_ENDINGS):
        return read_attributes(path, options)
    is_of_2014 = first_line(path, options.encoding).startswith(("{'", "{u'"))
    table = read_json_lines(path, options.encoding, parse_literal if is_of_2014 else parse_json)
    return reshaped(table, ["item_id", "brand", "categories", "title"], _product)


def _product(row: dict[str, Any]) -> list[Any]:
    brand, categories = row.get("brand") or row.get("store"), row.get("categories") or row.get("category")
    return [row.get("parent_asin") or row.get("asin"), *_unescaped([brand, categories, row.get("title")])]


def _unescaped(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unescaped, value))
    # A bar would make a list of a brand.
    return html.unescape(value).replace("|", "/") if isinstance(value, str) else value
