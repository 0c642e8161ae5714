"""A metric for parts of the test rows: by the user's activity, and by the item's popularity."""

from typing import Any

import numpy as np
import pandas as pd

from recbole_ext.experiments.kept_runs import KeptRun
from recbole_ext.training import user_scores
from recbole_ext.training.results import KINDS_OF_TARGET, NEW_ITEM, REPEAT

NEW = "new"
_GROUPS = 4


def by_activity(runs: list[KeptRun], totals: list[pd.DataFrame], metric: str) -> list[dict[str, Any]]:
    """The test users of all seeds, in quarters by their number of training rows."""
    users = pd.concat(
        of_users.assign(activity=of_users.index.map(run.details["activity"]))
        for run, of_users in zip(runs, totals, strict=True)
    )
    return [
        {
            "activity": _span(group["activity"]),
            "users": round(len(group) / len(runs)),
            "score": user_scores.score(group, metric),
        }
        for _, group in users.groupby(_quarter(users["activity"]))
    ]


def pooled(runs: list[KeptRun], tables: list[pd.DataFrame]) -> pd.DataFrame:
    """The test rows of all seeds, each with its item's number of training rows if that was kept."""
    return pd.concat(
        table.assign(
            # In each seed a user counts anew.
            user_id=pd.factorize(table["user_id"])[0] * len(runs) + number,
            popularity=table["item_id"].map(run.details.get("popularity", {})),
        )
        for number, (run, table) in enumerate(zip(runs, tables, strict=True))
    ).reset_index(drop=True)


def repeat_groups(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    kinds = rows.groupby(rows[REPEAT].eq(True)) if REPEAT in rows else ()
    return {KINDS_OF_TARGET[is_repeat]: group for is_repeat, group in kinds}


def item_groups(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """New items apart, and the rest in quarters."""
    # An item that was new in an earlier fold has training rows in the last.
    is_new = rows[NEW_ITEM].eq(True) if NEW_ITEM in rows else rows["popularity"] == 0
    new, known = rows[is_new], rows[~is_new & (rows["popularity"] > 0)]
    quarters = known.groupby(_quarter(known["popularity"])) if len(known) else ()
    return ({NEW: new} if len(new) else {}) | {_span(group["popularity"]): group for _, group in quarters}


def by_group(groups: dict[str, pd.DataFrame], kind: str, seeds: int, metric: str) -> list[dict[str, Any]]:
    """In a ranking, only the group's items count as relevant, and they keep their ranks among all items."""
    return [
        {
            kind: name,
            "rows": round(len(rows) / seeds),
            "score": user_scores.score(user_scores.totals(rows, metric), metric),
        }
        for name, rows in groups.items()
        if metric != "auc" or rows["rating"].nunique() > 1
    ]


def _quarter(counts: pd.Series) -> np.ndarray:
    return np.quantile(counts, np.arange(1, _GROUPS) / _GROUPS).searchsorted(counts)


def _span(counts: pd.Series) -> str:
    return f"{counts.min()} to {counts.max()}"
