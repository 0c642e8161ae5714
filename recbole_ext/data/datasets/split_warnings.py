"""What is wrong with a split, but does not stop the run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recbole_ext.common.settings import excludes_seen
from recbole_ext.data.datasets.rating import RatingDataset
from recbole_ext.data.datasets.rows import is_sequential

from recbole.data.dataset import Dataset
from recbole.evaluator import Register

_MANY = 0.05


def repeat_warnings(parts: Sequence[Dataset]) -> list[str]:
    """User-item pairs that the split has put on both sides."""
    train, config = parts[0], parts[0].config
    user, item = train.uid_field, train.iid_field
    if len(parts) != 3 or user not in train.inter_feat or item not in train.inter_feat:
        return []
    is_by_time = config["eval_args"]["order"] == "TO"
    if is_by_time and not config["protocol"]:
        return []
    tables = (getattr(part, "split_rows", part.inter_feat) for part in parts)
    trained, valid, test = (rows[user].numpy() * train.item_num + rows[item].numpy() for rows in tables)
    warnings = []
    # After a cut in time, a return to an item is no leak into a ranking.
    if not is_by_time or (isinstance(train, RatingDataset) and Register(config).need("data.label")):
        warnings += [
            f"{name} rows whose user and item are also in a training row: {repeats}. "
            "Set rm_dup_inter to first or last to keep one row for each pair."
            for name, pairs in (("Validation", valid), ("Test", test))
            if (repeats := _is_among(pairs, trained).sum())
        ]
    if config["protocol"] and excludes_seen(config) and Register(config).need("rec.topk") and len(test):
        share = _is_among(test, np.concatenate([trained, valid])).mean()
        if share >= _MANY:
            warnings.append(
                f"{share:.0%} of the test rows repeat an item that their user had before. Lists leave such "
                "items out, so they count as misses. To recommend them again, set exclude_seen=False."
            )
    return warnings


def _is_among(pairs: np.ndarray, others: np.ndarray) -> np.ndarray:
    others = np.sort(others)
    return others.searchsorted(pairs, "right") > others.searchsorted(pairs)


def constant_warnings(train: Any) -> list[str]:
    """Ratings and times that never vary, and so cannot teach what a run expects of them."""
    config, rows, warnings = train.config, getattr(train, "split_rows", train.inter_feat), []

    def is_constant(field: str | None) -> bool:
        return field in rows and len(rows) > 1 and bool(rows[field].min() == rows[field].max())

    rating, time = config["RATING_FIELD"], config["TIME_FIELD"]
    predicts_ratings = {"rmse", "mae"} & set(map(str.lower, config["metrics"]))
    if predicts_ratings and getattr(train, "has_ratings", True) and is_constant(rating):
        warnings.append(
            f"Every training row has the same {rating}, so there is no rating to learn and the errors mean "
            "nothing. For clicks or purchases, use --protocol=top-n or --protocol=next-item."
        )
    needs_order = config["eval_args"]["order"] == "TO" or is_sequential(config)
    if (needs_order or hasattr(config.model_class, "predict_ratings")) and is_constant(time):
        order = ", and the order of the events is that of the file" if needs_order else ""
        warnings.append(
            f"Every training row has the same {time}, so the times say nothing{order}. Check that column."
        )
    return warnings
