"""User-item pairs that a split has put on both sides."""

from collections.abc import Sequence

import numpy as np

from recbole_ext.data.datasets.rating import RatingDataset
from recbole_ext.run_settings import excludes_seen

from recbole.data.dataset import Dataset
from recbole.evaluator import Register

_MANY = 0.05


def repeat_warnings(parts: Sequence[Dataset]) -> list[str]:
    train, config = parts[0], parts[0].config
    fields = train.uid_field, train.iid_field
    if len(parts) != 3 or not all(field in train.inter_feat for field in fields):
        return []
    is_by_time = config["eval_args"]["order"] == "TO"
    if is_by_time and not config["protocol"]:
        return []
    tables = (getattr(part, "split_rows", part.inter_feat) for part in parts)
    trained, valid, test = (
        rows[fields[0]].numpy() * train.item_num + rows[fields[1]].numpy() for rows in tables
    )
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
