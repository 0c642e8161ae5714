"""The Yelp Open Dataset."""

from pathlib import Path
from typing import Any

from recbole_ext.sources.conversion import Source
from recbole_ext.sources.options import FileOptions
from recbole_ext.sources.published.parts import beside, find, reshaped
from recbole_ext.sources.user_tables import read_interactions, read_items


def read(path: Path, items: Path | None, options: FileOptions) -> Source:
    """The zip archive, the tar archive in it, the unpacked folder, or its file of reviews."""
    reviews = find(path, "*review.json")
    source, businesses = (
        Source(read_interactions(reviews, options)),
        items or beside(reviews, "*business.json"),
    )
    if businesses is not None:
        columns = ["item_id", "name", "city", "state", "categories"]
        source.items = reshaped(read_items(businesses, options), columns, _business)
    return source


def _business(row: dict[str, Any]) -> list[Any]:
    """Its stars and its number of reviews are left out, because they sum up held-out ratings too."""
    categories = row.get("categories") or []
    labels = categories.split(",") if isinstance(categories, str) else categories
    return [*map(row.get, ("business_id", "name", "city", "state")), labels]
