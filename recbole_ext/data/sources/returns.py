"""A return cancels its purchase."""

import re
from collections import defaultdict
from hashlib import blake2b

import numpy as np
import pandas as pd

from recbole_ext.data.sources.columns import column_key
from recbole_ext.data.sources.declined import PURCHASES, RETURNS

# What is read of purchases and of returns. A blank time or amount is NaN, and a blank kind is empty.
COLUMNS = ["user", "item", "time", "amount", "kind"]


def are_returns(rows: pd.DataFrame) -> np.ndarray:
    """Among rows that say no. A flag such as `returned` marks the purchase itself, and cancels no other."""
    return ((rows["amount"] < 0).to_numpy() & _are_purchases(rows)) | _matching(rows["kind"], RETURNS)


def amounts_left(events: pd.DataFrame, returns: pd.DataFrame) -> pd.Series:
    """By the labels of the `events` that the returns reach, what is left of them.

    A return takes its amount from the user's latest purchases of the item up to its time. If either has no
    amount, it takes one whole purchase.
    """
    pairs = [pd.MultiIndex.from_frame(rows[["user", "item"]]) for rows in (events, returns)]
    events = events[pairs[0].isin(pairs[1])]
    events = events[_are_purchases(events)]
    bought, left = defaultdict(list), {}
    for label, user, item, time, amount, _ in events.sort_values("time", kind="stable")[COLUMNS].itertuples():
        bought[user, item].append([label, time, amount])
    for user, item, time, amount, _ in returns.sort_values("time", kind="stable")[COLUMNS].to_numpy():
        owed, purchases = abs(amount) or np.nan, bought[user, item]
        for purchase in reversed([each for each in purchases if not each[1] > time and each[2] != 0]):
            is_whole = np.isnan(owed) or np.isnan(purchase[2])
            owed, purchase[2] = (0, 0) if is_whole else (owed - purchase[2], max(purchase[2] - owed, 0))
            left[purchase[0]] = purchase[2]
            if owed <= 0:
                break
    return pd.Series(left, dtype=float)


def settled_keys(rows: pd.DataFrame, is_return: np.ndarray) -> np.ndarray:
    """Sorted keys of the returns, and of the other dated rows of their users and items.

    Whoever has applied these returns must not take any of those rows again.
    """
    pairs = pd.MultiIndex.from_frame(rows[["user", "item"]])
    is_settled = pairs.isin(pairs[is_return]) & rows["time"].notna().to_numpy()
    return np.unique(keys_of(rows[is_settled]))


def keys_of(rows: pd.DataFrame) -> np.ndarray:
    """A hash of each row's user, item and time, and of whether it is a return."""
    columns = rows["user"], rows["item"], rows["time"].astype(float), are_returns(rows)
    digests = (
        blake2b(repr(tuple(map(str, row))).encode(), digest_size=8).digest()
        for row in zip(*columns, strict=True)
    )
    return np.frombuffer(b"".join(digests), "<i8").copy()


def _are_purchases(rows: pd.DataFrame) -> np.ndarray:
    kinds = rows["kind"].astype(object)
    return _matching(kinds, PURCHASES) | (kinds.isna() | (kinds == "")).to_numpy()


def _matching(kinds: pd.Series, pattern: re.Pattern[str]) -> np.ndarray:
    found = [kind for kind in kinds.dropna().unique() if pattern.match(column_key(kind))]
    return kinds.isin(found).to_numpy()
