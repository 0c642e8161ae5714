"""The Yelp Open Dataset."""

from pathlib import Path
from typing import Any

from recbole_ext.data.sources.conversion import Source
from recbole_ext.data.sources.options import FileOptions
from recbole_ext.data.sources.published.parts import beside, find, reshaped
from recbole_ext.data.sources.user_tables import read_attributes, read_interactions


def read(path: Path, items: Path | None, options: FileOptions) -> Source:
    """The zip archive, the tar archive in it, the folder of either, or the file of reviews."""
    reviews = find(path, "*review.json")
    source = Source(read_interactions(reviews, options))
    businesses = items or beside(reviews, "*business.json")
    if businesses is not None:
        columns = ["item_id", "name", "city", "state", "categories"]
        source.items = reshaped(read_attributes(businesses, options), columns, _business)
    return source


def _business(row: dict[str, Any]) -> list[Any]:
    """Its stars and its number of reviews are left out, because they sum up held-out ratings too."""
    categories = row.get("categories") or []
    labels = categories.split(",") if isinstance(categories, str) else categories
    return [*map(row.get, ("business_id", "name", "city", "state")), labels]
