"""Douban's books, films and music, by Feng Zhu and others."""

from pathlib import Path

from recbole_ext.data.sources.archives import is_archive
from recbole_ext.data.sources.conversion import Source
from recbole_ext.data.sources.options import FileOptions
from recbole_ext.data.sources.published.parts import find, first_line, read_bare
from recbole_ext.data.sources.user_tables import read_attributes, read_interactions

_ENDING = "reviews_cleaned.txt"


def read(path: Path, items: Path | None, options: FileOptions) -> Source:
    """One domain's file: *reviews_cleaned.txt, or ratings with no header."""
    if (
        not path.exists()
        and (path.parent.is_dir() or is_archive(path.parent))
        and path.name.endswith(_ENDING)
    ):
        # The download unpacks to a folder with a long name, which users need not type.
        file = find(path.parent, path.name)
    else:
        file = find(path, f"*{_ENDING}", "ratings.dat")
    line = first_line(file, options.encoding)
    if "rating" in line.lower():
        table = read_interactions(file, options)
    else:
        columns = ["user_id", "item_id", "rating", "timestamp"][: max(line.count("\t") + 1, 3)]
        table = read_bare(file, options, columns, "\t")
    return Source(table, read_attributes(items, options) if items else None)
