"""The Netflix Prize data, in which a line such as `7:` heads the ratings of a film."""

from collections.abc import Sequence
from pathlib import Path

from recbole_ext.data.sources.conversion import Source
from recbole_ext.data.sources.options import FileOptions
from recbole_ext.data.sources.published.parts import beside, find_all, reshaped, split_lines
from recbole_ext.data.sources.table import Reject, Rows, Table
from recbole_ext.data.sources.text_file import lines_of

_COLUMNS = ["user_id", "rating", "timestamp", "item_id"]
_TITLES = ("movie_titles.txt", "movie_titles.csv")


def read(path: Path, items: Path | None, options: FileOptions) -> Source:
    """The folder with training_set/, or the archive or folder with combined_data_*.txt, or one such file."""
    files = find_all(path, "mv_*.txt", "combined_data_*.txt")

    def rows(columns: Sequence[str], reject: Reject) -> Rows:
        places = [_COLUMNS.index(column) for column in columns]
        for file in files:
            film, name = None, file.name
            for number, line in enumerate(map(str.strip, lines_of(file, options.encoding)), 1):
                cells = [*line.split(","), film]
                if line.endswith(":"):
                    film = line[:-1]
                elif film is not None and len(cells) == len(_COLUMNS):
                    yield f"{name}, line {number}", [cells[place] for place in places]
                elif line:
                    reject(f"{name}, line {number}", "expected CustomerID,Rating,Date below a line like `7:`")

    titles = items or beside(files[0], *_TITLES)
    if titles is None and files[0].parent.name == "training_set":
        titles = beside(files[0].parent, *_TITLES)
    films = None
    if titles is not None:
        columns = ["item_id", "release_year", "movie_title"]
        films = reshaped(
            split_lines(titles, options.encoding or "latin-1", ",", columns),
            columns,
            lambda row: [row["item_id"], row["release_year"].replace("NULL", ""), row["movie_title"]],
        )
    return Source(Table(str(path), _COLUMNS, rows), films)
