"""A return cancels its purchase."""

from collections import defaultdict

import numpy as np
import pandas as pd

from recbole_ext.data.sources.purchases import cancel, is_purchase, is_return, key_of

# What is read of purchases and of returns. A blank time or amount is NaN, and a blank kind is empty.
COLUMNS = ["user", "item", "time", "amount", "kind"]


def are_returns(rows: pd.DataFrame) -> np.ndarray:
    codes, kinds = _kinds(rows)
    by_kind = np.array([[is_return(amount, kind) for amount in (1, -1)] for kind in kinds])
    return by_kind[codes, (rows["amount"] < 0).to_numpy(int)]


def amounts_left(events: pd.DataFrame, returns: pd.DataFrame) -> pd.Series:
    """By the labels of the `events` that the returns reach, what is left of them."""
    pairs = [pd.MultiIndex.from_frame(rows[["user", "item"]]) for rows in (events, returns)]
    events = events[pairs[0].isin(pairs[1])]
    codes, kinds = _kinds(events)
    events = events[np.array(list(map(is_purchase, kinds)))[codes]]
    bought, left = defaultdict(list), dict[int, float]()
    for label, user, item, time, amount, _ in events.sort_values("time", kind="stable")[COLUMNS].itertuples():
        bought[user, item].append([label, time, amount])
    for user, item, time, amount, _ in returns.sort_values("time", kind="stable")[COLUMNS].to_numpy():
        left |= cancel(bought[user, item], time, amount)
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
    return np.fromiter(map(key_of, *columns), np.int64, len(rows))


def _kinds(rows: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """A blank has the code -1, which is the last kind."""
    codes, kinds = pd.factorize(rows["kind"])
    return codes, [*map(str, kinds), ""]
