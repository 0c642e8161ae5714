"""FilmTrust, by Guibing Guo, Jie Zhang and Neil Yorke-Smith (2013)."""

from pathlib import Path

import pandas as pd

from recbole_ext.errors import DataError
from recbole_ext.files import replacing

_COLUMNS = {"user_id:token": int, "item_id:token": int, "rating:float": float}


def convert(ratings_file: Path, atomic_file: Path) -> None:
    """Turn the published ratings.txt into an .inter file. Every line is kept, its three repeats too."""
    try:
        ratings = pd.read_csv(ratings_file, sep=r"\s+", header=None, na_filter=False)
        ratings = ratings.set_axis(list(_COLUMNS), axis="columns").astype(_COLUMNS)
    except (OSError, ValueError) as error:
        raise DataError(
            f"Cannot read {ratings_file} ({str(error).strip()}). It must be FilmTrust's ratings.txt as "
            "published: a user, an item and a rating on each line, separated by spaces."
        ) from None
    atomic_file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(atomic_file) as draft:
        ratings.to_csv(draft, sep="\t", index=False)
