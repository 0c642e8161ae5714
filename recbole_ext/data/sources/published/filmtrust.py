"""FilmTrust, by Guibing Guo, Jie Zhang and Neil Yorke-Smith."""

from pathlib import Path

from recbole_ext.data.sources.conversion import Source
from recbole_ext.data.sources.options import FileOptions
from recbole_ext.data.sources.published.parts import find, read_bare
from recbole_ext.data.sources.user_tables import read_attributes


def read(path: Path, items: Path | None, options: FileOptions) -> Source:
    """The zip archive, its folder or ratings.txt."""
    ratings = read_bare(find(path, "ratings.txt"), options, ["user_id", "item_id", "rating"], " ")
    return Source(ratings, read_attributes(items, options) if items else None)
