"""MovieLens, by GroupLens. The films' fields have the names that RecBole gives them."""

import re
from pathlib import Path
from typing import Any

from recbole_ext.data.sources.conversion import Source
from recbole_ext.data.sources.options import FileOptions
from recbole_ext.data.sources.published.parts import (
    beside,
    find,
    first_line,
    read_bare,
    reshaped,
    split_lines,
)
from recbole_ext.data.sources.table import Table
from recbole_ext.data.sources.text_file import File, lines_of
from recbole_ext.data.sources.user_tables import has_ending, read_attributes, read_interactions

_GENRES_OF_100K = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama"),
    *("Fantasy", "Film-Noir", "Horror", "Musical", "Mystery"),
    *("Romance", "Sci-Fi", "Thriller", "War", "Western"),
)
_TITLE_AND_YEAR = re.compile(r"(.*)\((\d{4})\)(?: \(V\))?")


def read(path: Path, items: Path | None, options: FileOptions) -> Source:
    """100K, 1M, 10M or a later release: the zip archive, its folder or its ratings file."""
    ratings = find(path, "u.data", "ratings.dat", "ratings.csv")
    line = first_line(ratings, options.encoding)
    if "," in line:
        table, films = read_interactions(ratings, options), "movies.csv"
    else:
        separator, films = ("::", "movies.dat") if "::" in line else ("\t", "u.item")
        table = read_bare(ratings, options, ["user_id", "item_id", "rating", "timestamp"], separator)
    film_file = items or beside(ratings, films)
    return Source(table, None if film_file is None else _read_films(film_file, options))


def _read_films(file: File, options: FileOptions) -> Table:
    columns = ["item_id", "movie_title", "release_year"]
    if has_ending(file, (".item",)):
        stored = ["movieId", "title", "date", "video", "address", "flags"]
        table = split_lines(file, options.encoding or "latin-1", "|", stored)
        return reshaped(table, [*columns, "class"], _film)
    if has_ending(file, (".dat",)):
        encoding = options.encoding or ("latin-1" if _is_of_1m(file) else "utf-8")
        table = split_lines(file, encoding, "::", ["movieId", "title", "genres"])
    else:
        table = read_attributes(file, options)
    if not {"movieId", "title", "genres"} <= set(table.columns):
        return table
    return reshaped(table, [*columns, "genre"], _film)


def _is_of_1m(films: File) -> bool:
    """1M is Latin-1 and 10M is UTF-8. Only 1M has a file of users, and the genre Children's."""
    if beside(films, "tags.dat"):
        return False
    genres = (line.strip().rpartition("::")[2].split("|") for line in lines_of(films, "latin-1"))
    return (
        bool(beside(films, "users.dat"))
        or "ml-1m" in str(films)
        or any("Children's" in each for each in genres)
    )


def _film(row: dict[str, Any]) -> list[Any]:
    if "flags" in row:
        genres = [
            name for name, flag in zip(_GENRES_OF_100K, row["flags"].split("|"), strict=False) if flag == "1"
        ]
    else:
        genres = row["genres"].replace("(no genres listed)", "").split("|")
    dated = _TITLE_AND_YEAR.fullmatch(row["title"].strip())
    return [row["movieId"], *(dated.groups() if dated else (row["title"], "")), genres]
