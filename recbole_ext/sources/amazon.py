"""Amazon's reviews of 2014, as Ruining He and Julian McAuley (2016) published them: JSON, a review a line."""

from pathlib import Path

import pandas as pd

from recbole_ext.errors import DataError
from recbole_ext.sources.tables import on_one_line, write_atomic

_KEYS = ["reviewerID", "asin", "overall", "unixReviewTime", "reviewText"]
_TYPES = {
    "user_id": "token",
    "item_id": "token",
    "rating": "float",
    "timestamp": "float",
    "review": "token_seq",
}


def convert(reviews_file: Path, folder: Path) -> None:
    """Write the interactions of the data set that `folder` is named after."""
    try:
        reviews = pd.read_json(reviews_file, lines=True, dtype=False)[_KEYS]
    except (OSError, EOFError, ValueError, KeyError) as error:
        raise DataError(
            f"Cannot read {reviews_file} ({error}). Each line must be a JSON object with {', '.join(_KEYS)}."
        ) from None
    write_atomic(on_one_line(reviews.astype(object).fillna("").astype(str)), _TYPES, folder, "inter")
