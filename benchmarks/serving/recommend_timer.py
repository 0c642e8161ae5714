"""Writes how long a saved model, or implicit's ALS, takes to load and to recommend."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import recbole_ext

_SINGLE_CALLS, _LATER_CALLS = 200, 3


def seconds(call: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = perf_counter()
    call(*arguments, **options)
    return perf_counter() - start


def for_everyone(call: Callable[[], Any]) -> dict[str, float]:
    return {"first": seconds(call), "later": median(seconds(call) for _ in range(_LATER_CALLS))}


def of_als() -> dict[str, float]:
    from implicit.cpu.als import AlternatingLeastSquares

    rows = pd.read_csv("dataset/ml-1m/ml-1m.inter", sep="\t")
    pairs = tuple(pd.factorize(rows.iloc[:, column])[0] for column in (0, 1))
    picks = sparse.csr_matrix((np.ones(len(rows), np.float32), pairs))
    model, users = (
        AlternatingLeastSquares(factors=64, iterations=2, random_state=0),
        np.arange(picks.shape[0]),
    )
    model.fit(picks, show_progress=False)
    rows_of = {user: picks[user] for user in users[:: len(users) // _SINGLE_CALLS]}
    one = median(seconds(model.recommend, *each) for each in rows_of.items())
    return for_everyone(lambda: model.recommend(users, picks)) | {"one": one}


def of_saved(folder: str) -> dict[str, float]:
    load, start = recbole_ext.load, perf_counter()
    model, loading = load(folder), perf_counter() - start
    users, history = model.users[:: len(model.users) // _SINGLE_CALLS], pd.read_csv("history.csv")
    figures = {
        "loading": loading,
        "frame": median(seconds(model.recommend, user) for user in users),
        "new": median(seconds(model.recommend, history=history) for _ in range(50)),
    }
    clicks = history[:3].iloc[:, :2]
    figures["one"] = median(seconds(model.engine.recommend, user) for user in users)
    figures["recent"] = median(seconds(model.recommend, user, recent=clicks) for user in users)
    return figures | for_everyone(model.recommend)


if __name__ == "__main__":
    name = sys.argv[1]
    figures = of_als() if name == "ALS" else of_saved(name)
    Path("figures.json").write_text(json.dumps(figures))
