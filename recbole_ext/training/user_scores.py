"""A metric taken apart by user."""

from collections.abc import Sequence
from inspect import signature

import numpy as np
import pandas as pd

from recbole.evaluator.register import metrics_dict

_OF_RATINGS = {"rmse": 2, "mae": 1}
_OF_RANKS = ("hit", "mrr", "map", "recall", "ndcg", "precision")


def table_for(metric: str) -> str | None:
    """None for a metric, such as coverage, that no single user has."""
    if metric in _OF_RATINGS:
        return "predictions"
    return "ranks" if metric.partition("@")[0] in _OF_RANKS else None


def totals(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Each user's `total` and `count`. The metric is the ratio of their sums, or for RMSE its root."""
    if metric in _OF_RATINGS:
        errors = (table["prediction"] - table["rating"]).abs() ** _OF_RATINGS[metric]
        return errors.groupby(table["user_id"]).agg(total="sum", count="size")
    name, _, cut_off = metric.partition("@")
    table, k = table.drop_duplicates(["user_id", "item_id"]), int(cut_off)
    (user, users), ranks = pd.factorize(table["user_id"]), table["rank"].to_numpy()
    hits = np.zeros((len(users), k), bool)
    hits[user[ranks <= k], ranks[ranks <= k] - 1] = True
    formula = metrics_dict[name]({"topk": [k], "metric_decimal_place": 0}).metric_info
    scores = formula(*(hits, np.bincount(user))[: len(signature(formula).parameters)])
    return pd.DataFrame({"total": scores[:, -1].astype(float), "count": 1}, users)


def score(of_users: pd.DataFrame, metric: str) -> float:
    mean = of_users["total"].sum() / of_users["count"].sum()
    return float(np.sqrt(mean) if metric == "rmse" else mean)


def contributions(by_seed: Sequence[pd.DataFrame], metric: str) -> pd.DataFrame:
    """A value for each user and seed. A seed's mean is its score, and the values vary as that would.

    For a ranking they are the users' own scores. An error is a ratio of sums, and is linearised.
    """
    users = pd.Index(np.concatenate([of_users.index for of_users in by_seed])).unique().sort_values()
    values = []
    for of_users in by_seed:
        whole, counts = score(of_users, metric), of_users["count"]
        slope = 1 / (2 * whole or 1) if metric == "rmse" else 1
        excess = of_users["total"] - counts * of_users["total"].sum() / counts.sum()
        values.append(whole + slope * excess.reindex(users, fill_value=0) * len(users) / counts.sum())
    return pd.concat(values, axis=1, ignore_index=True)
