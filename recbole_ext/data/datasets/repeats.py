"""User-item pairs that a split has put on both sides."""

from collections.abc import Sequence

import numpy as np

from recbole_ext.data.datasets.rating import RatingDataset

from recbole.data.dataset import Dataset


def repeat_warnings(parts: Sequence[Dataset]) -> list[str]:
    """A return to an item is no fault in a ranking by time."""
    train, config = parts[0], parts[0].config
    fields = train.uid_field, train.iid_field
    at_risk = isinstance(train, RatingDataset) or config["eval_args"]["order"] == "RO"
    if not at_risk or len(parts) != 3 or not all(field in train.inter_feat for field in fields):
        return []
    tables = (getattr(part, "split_rows", part.inter_feat) for part in parts)
    trained, *held_out = (
        np.sort(rows[fields[0]].numpy() * train.item_num + rows[fields[1]].numpy()) for rows in tables
    )
    return [
        f"{name} rows whose user and item are also in a training row: {repeats}. "
        "Set rm_dup_inter to first or last to keep one row for each pair."
        for name, pairs in zip(("Validation", "Test"), held_out, strict=True)
        if (repeats := (trained.searchsorted(pairs, "right") > trained.searchsorted(pairs)).sum())
    ]
