"""Applies the returns among a caller's events to the purchases that come before them."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from recbole_ext.data.datasets.meaning import AMOUNT, KIND
from recbole_ext.data.datasets.stored import StoredDataset
from recbole_ext.data.sources.returns import COLUMNS, amounts_left
from recbole_ext.training.journal import are_open_returns, purchases_in

from recbole.data.interaction import Interaction


def returns_among(given: pd.DataFrame, users: Any, items: Any, data: StoredDataset) -> pd.DataFrame:
    """`given` has the journal's columns. A rating stays a rating, though its item is returned."""
    is_rated = data.has_ratings and data.rating_field in data.events
    return purchases_in(given).assign(user=users, item=items)[are_open_returns(given) & (not is_rated)]


def after_returns(events: Interaction, returns: pd.DataFrame, data: StoredDataset) -> Interaction:
    """A purchase that is returned whole keeps its place with the amount 0, and only counts as seen."""
    kinds = np.array(["", *(data.config["event_kinds"] or ())], object)
    columns = (
        events[data.uid_field].numpy(),
        events[data.iid_field].numpy(),
        events[data.time_field].numpy() if data.has_times else np.nan,
        events[AMOUNT].numpy() if AMOUNT in events else 1.0,
        kinds[events[KIND].long().numpy()] if KIND in events else "",
    )
    left = amounts_left(pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))), returns)
    if left.empty:
        return events
    amounts = events[AMOUNT].clone() if AMOUNT in events else torch.ones(len(events))
    amounts[left.index.to_numpy().copy()] = torch.tensor(left.to_numpy("float32"))
    return Interaction(events.interaction | {AMOUNT: amounts})
