"""The next period's NDCG@10 on ML-1M for a stale model, after `update`, and after `refit`."""

import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import recbole_ext
from benchmarks.common import parser_with_data, print_header, print_row, stage
from benchmarks.pipeline import prepare

# ITFR has a short window and few epochs, so that this takes minutes.
_MODELS: dict[str, dict[str, Any]] = {
    "TAMMF": {"protocol": "by-date", "metrics": ["RMSE"], "list_readout": False},
    "ITFR": {"protocol": "by-date", "MAX_ITEM_LIST_LENGTH": 50, "epochs": 1, "eval_step": 0},
}
_EPOCHS = {"TAMMF": None, "ITFR": 4}
_FILE = Path("dataset/ml-1m/ml-1m.inter")
_PAIR = ["user_id", "item_id"]
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


def ndcg_of(lists: pd.DataFrame, wanted: pd.DataFrame) -> pd.Series:
    """NDCG@10 for each user of `wanted`."""
    hits = lists.assign(place=lists.groupby("user_id").cumcount()).merge(wanted)
    gains, counts = pd.Series(_DISCOUNTS[hits.place], hits.user_id), wanted.user_id.value_counts()
    ideal = _DISCOUNTS.cumsum()[counts.clip(upper=10) - 1]
    return gains.groupby(level=0).sum().reindex(counts.index, fill_value=0) / ideal


def unseen(lists: pd.DataFrame, past: pd.DataFrame) -> pd.DataFrame:
    """Every model's top 10 are cleared of all earlier events, also of those that it does not know."""
    marked = lists[_PAIR].merge(past[_PAIR], how="left", indicator=True)
    return marked.loc[marked["_merge"] == "left_only", _PAIR].groupby("user_id").head(10)


def compare(name: str, rows: pd.DataFrame, header: list[str]) -> None:
    first, second = rows.timestamp.quantile([0.8, 0.9])
    old, past = rows[rows.timestamp < first], rows[rows.timestamp < second]
    later = rows[(rows.timestamp >= second) & rows.user_id.isin(past.user_id)]
    old.to_csv(_FILE, sep="\t", index=False, header=header)
    run = prepare(name, "ml-1m", results_dir=f"{name}/run", blend=True, **_MODELS[name])
    run.fit(verbose=False)
    run.evaluate()
    run.save()
    stale = recbole_ext.refit(f"{name}/run", f"{name}/stale", epochs=_EPOCHS[name])
    past.to_csv(_FILE, sep="\t", index=False, header=header)

    models = {
        "stale": stale,
        "update": stale.update(past[past.timestamp >= first]),
        "warm refit": recbole_ext.refit(f"{name}/stale", "new", warm_start=True, epochs=_EPOCHS[name] and 1),
        "refit": recbole_ext.refit(f"{name}/stale", "new", epochs=_EPOCHS[name]),
    }
    users = later[["user_id"]].drop_duplicates()
    lists = {how: model.recommend(users.user_id, 2500, unknown="popular") for how, model in models.items()}
    lists["popular"] = users.merge(past.item_id.value_counts().reset_index(), how="cross")
    lists = {how: unseen(each, past) for how, each in lists.items()}
    # The next period is as long as the one that `update` was given.
    period = later[later.timestamp < 2 * second - first]
    periods = period, period[period.user_id.isin(old.user_id)], period[~period.user_id.isin(old.user_id)]
    scores = [pd.DataFrame({how: ndcg_of(each, rows) for how, each in lists.items()}) for rows in periods]
    print(f"{name}'s users: {', '.join(str(len(each)) for each in scores)}", file=sys.stderr)
    for how in lists:
        cells = []
        for by_user in scores:
            gains = by_user.sub(by_user.stale, axis=0)
            cells += [f"{by_user[how].mean():.4f}", f"{gains[how].mean():+.4f} ± {gains[how].sem():.4f}"]
        print_row(name, how, *cells)


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("--models", nargs="+", choices=_MODELS, default=list(_MODELS))
    options = parser.parse_args()
    data = options.data.absolute()
    figures = "Next period", "Gain", "Earlier users", "Gain", "New users", "Gain"
    print_header("Model", "Lists", *figures)
    with TemporaryDirectory() as work, chdir(work):
        stage(data, "ml-1m", Path())
        events = pd.read_csv(_FILE, sep="\t", dtype={0: str, 1: str})
        typed, events.columns = list(events.columns), ["user_id", "item_id", "rating", "timestamp"]
        for model in options.models:
            compare(model, events, typed)
