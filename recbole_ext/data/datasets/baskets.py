"""Gives the lines of a basket one time, so that a basket is always a user's rows at one time."""

import numpy as np
import pandas as pd

from recbole_ext.common.time_units import DAY


def basket_times(users: pd.Series, baskets: pd.Series, times: pd.Series, tick: float) -> pd.Series:
    """A line gets its basket's latest time, so that none moves before a cut. A day's pause ends a basket."""
    rows = pd.DataFrame({"user": users, "basket": baskets, "time": times})
    rows = rows[rows["basket"].notna() & (rows["basket"] != "")].sort_values("time", kind="stable")
    key = rows.groupby(["user", "basket"], sort=False).ngroup()
    pauses = (rows["time"].groupby(key).diff() * tick > DAY).groupby(key).cumsum()
    return rows["time"].groupby([key, pauses]).transform("max").reindex(times.index).fillna(times)


def in_standard_order(rows: pd.DataFrame, basket: list[str], line: list[str]) -> pd.DataFrame:
    """The lines of each basket keep their places among all rows, and are sorted within those."""
    baskets = rows.groupby(basket, sort=False, dropna=False).ngroup().to_numpy()
    keys = [pd.factorize(rows[field], sort=True)[0] for field in reversed(line)]
    order = np.empty(len(rows), int)
    order[baskets.argsort(kind="stable")] = np.lexsort((*keys, baskets))
    return rows.iloc[order].reset_index(drop=True)
