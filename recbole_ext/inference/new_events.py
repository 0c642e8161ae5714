"""The part of an update that concerns events, and the users who are new."""

from logging import getLogger
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.data.datasets.stored import PART, TRAIN, VALID, StoredDataset
from recbole_ext.data.ids import Ids, some_of
from recbole_ext.data.rows import take
from recbole_ext.inference.inputs import ORDER, columns_of, history_of, row_fields_of
from recbole_ext.models.rating_model import RatingBase
from recbole_ext.models.serving import Scorer
from recbole_ext.sources.values import without_point

from recbole.data.interaction import Interaction


class NewEvents(NamedTuple):
    """`rows` are those that the model lacked, in order. The last three say what was left out."""

    rows: Interaction
    reviews: list[str]
    users: list[str]
    refused_users: list[str]
    refused_items: list[str]
    refused_rows: int


def new_events(scorer: Scorer, items: Ids, frame: Any) -> NewEvents:
    """`items` include those that the same update adds. New users are numbered after the known ones."""
    data = scorer.dataset
    reads_ratings = isinstance(scorer.model, RatingBase) and data.has_ratings
    frame = frame.dropna(how="all") if isinstance(frame, pd.DataFrame) else frame
    columns = columns_of(frame, data, ["user_id", "item_id", *["rating"] * reads_ratings])
    (user_ids, users), (item_ids, of_items) = (
        scorer.users.look_up(columns["user_id"]),
        items.look_up(columns["item_id"]),
    )
    is_new, has_item = users.numpy() == 0, of_items.numpy() > 0
    scorer.users.check_new(columns["user_id"][is_new])
    if data.has_times and "timestamp" not in columns and len(frame.columns) > len(columns):
        unread = [str(name) for name in frame.columns if name not in [each.name for each in columns.values()]]
        getLogger().warning(
            f"The events have no timestamp, so they count as the latest, in their order. If "
            f"{some_of(unread)} holds their times, name it timestamp."
        )
    kept = has_item & (~is_new | scorer.takes_new_users)
    names = np.array([without_point(user_ids[row]) for row in np.flatnonzero(is_new & kept)], dtype=object)
    numbers, newcomers = pd.factorize(names)
    users[torch.from_numpy(is_new & kept)] = torch.from_numpy(data.user_num + numbers)

    rows, reviews = history_of(
        {name: each[kept] for name, each in columns.items()}, items, data, reads_ratings
    )
    rows[data.uid_field] = users[torch.from_numpy(kept)]
    rows.interaction.update(row_fields_of(frame[kept], data))
    is_timed = "timestamp" in columns and data.has_times
    order = rows[ORDER].argsort(stable=True)
    order = order[_is_unknown(take(rows, order), data, is_timed, reads_ratings)]
    return NewEvents(
        take(rows, order),
        [reviews[place] for place in order.tolist()],
        list(newcomers),
        list(dict.fromkeys(user_ids[row] for row in np.flatnonzero(has_item & ~kept))),
        list(dict.fromkeys(item_ids[row] for row in np.flatnonzero(~has_item))),
        int((~kept).sum()),
    )


def _is_unknown(rows: Interaction, data: StoredDataset, is_timed: bool, is_rated: bool) -> Tensor:
    """An event is known if one has the same user and item, and the same time and rating where given."""
    fields = [data.uid_field, data.iid_field, *[data.time_field] * is_timed, *[data.rating_field] * is_rated]
    pairs = [each[data.uid_field] * 2**32 + each[data.iid_field] for each in (data.events, rows)]
    rivals = take(data.events, torch.from_numpy(pd.Index(pairs[0].numpy()).isin(pairs[1].numpy())))
    old, new = (pd.DataFrame({field: each[field].numpy() for field in fields}) for each in (rivals, rows))
    is_known = pd.concat([old, new]).duplicated().to_numpy()[len(old) :]
    if is_timed and _has_rounded_times(data):
        rounded = new.astype({data.time_field: "float32"})
        is_known = is_known | pd.MultiIndex.from_frame(rounded).isin(pd.MultiIndex.from_frame(old))
    return torch.from_numpy(~is_known)


def _has_rounded_times(data: StoredDataset) -> bool:
    """RecBole's own data set keeps them in 32 bits."""
    return not (data.config["protocol"] or data.config["all_positions"])


def joined_events(scorer: Scorer, rows: Interaction | None) -> Interaction:
    """All events by user and time. None of them counts as a test row any more."""
    data, columns = scorer.dataset, dict(scorer.dataset.events.interaction)
    for field, old in columns.items() if rows is not None else ():
        assert rows is not None
        new = rows[field] if field in rows else old.new_zeros(len(rows), *old.shape[1:])
        new = new.fill_(VALID) if field == PART else new
        columns[field] = (
            torch.cat([old.double(), new]) if field == data.time_field else torch.cat([old, new.to(old)])
        )
    columns[PART] = columns[PART].clamp(max=VALID)
    keys = [columns[data.time_field].numpy()] if data.has_times else []
    if _has_rounded_times(data):
        # Or a new event could come before an earlier one that was rounded up.
        keys = [times.astype("float32") for times in keys]
    if isinstance(scorer.model, RatingBase):
        # These models find their training rows at the start of a history, in the order that they had.
        is_later = (columns[PART] != TRAIN).numpy()
        keys = [*(times * is_later for times in keys), is_later]
    return take(Interaction(columns), torch.from_numpy(np.lexsort((*keys, columns[data.uid_field].numpy()))))
