"""The top 10 for all of ML-1M's users and for one, beside implicit's ALS and an earlier release."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import pandas as pd

from benchmarks import made_up
from benchmarks.common import parser_with_data, print_header, print_row, run_model, run_python, stage

# What serving costs does not depend on how well a model is trained.
_BRIEFLY: dict[str, Any] = {"epochs": 1, "eval_step": 0}
_MODELS: dict[str, dict[str, Any]] = {
    "Blend": {},
    "TAMMF+Blend": {"list_readout": False},
    "BiasedMF": {},
    "BPR": {"protocol": "top-n"},
    "EASE": {"protocol": "top-n"},
    "ITFR+Blend": {"protocol": "next-item"},
    "AM_LST+Blend": {"metrics": ["RMSE"]},
}
_EARLIER = ("ITFR+Blend", "AM_LST+Blend")
_HEADER = ("Model", "Loading, s", "All users, first call, s", "Later calls, s", "Against ALS")


def labelled(label: str) -> dict[str, Any]:
    name = label.removesuffix("+Blend")
    return {"model": name, **_MODELS[label], **({"blend": True} if name != label else {})}


def saved(work: Path, name: str, **settings: Any) -> Path:
    """Trains the model unless an earlier call has left it in `work`."""
    if not (work / name).is_dir():
        run_model(work, 2, **_BRIEFLY, **settings)
        (work / "results").rename(work / name)
    return work / name


def timed(work: Path, *arguments: object) -> dict[str, float]:
    cost = run_python(["-m", "benchmarks.serving.recommend_timer", *map(str, arguments)], work, 2)
    return json.loads((work / "figures.json").read_text()) | {"peak": cost.gigabytes}


def show(name: str, took: dict[str, float], peer: dict[str, float]) -> None:
    seconds = (f"{took[key]:.2f}" if key in took else "" for key in ("loading", "first", "later"))
    latencies = (f"{1000 * took[key]:.1f}" if key in took else "" for key in ("one", "new"))
    print_row(name, *seconds, f"{took['later'] / peer['later']:.1f}", *latencies, f"{took['peak']:.2f}")


def on_ml_1m(data: Path, work: Path, released: Path | None) -> None:
    stage(data, "ml-1m", work)
    rows = pd.read_csv(work / "dataset/ml-1m/ml-1m.inter", sep="\t", nrows=50)
    rows.iloc[:, 1:].to_csv(work / "history.csv", index=False)
    folders = {name: saved(work, name, **labelled(name), dataset="ml-1m") for name in _MODELS}
    as_released = patch.dict(os.environ, PYTHONPATH=str(released))
    for name in _EARLIER if released else ():
        settings = {
            "model": name.removesuffix("+Blend"),
            "dataset": "ml-1m",
            "checkout": released,
            **_MODELS[name],
        }
        folders[f"{name}, earlier release"] = saved(work, f"{name}-earlier", **settings)
    print_header(*_HEADER, "One user, ms", "Someone new, ms", "Peak GB")
    show("implicit's ALS", peer := timed(work, "ALS"), peer)
    for name, folder in folders.items():
        with patch.dict(os.environ) if name in _MODELS else as_released:
            show(name, timed(work, folder / "model"), peer)


def on_a_large_catalogue(work: Path) -> None:
    if not (work / "dataset/large").is_dir():
        made_up.write(work / "dataset/large/large.inter", made_up.ratings(1_000_000, 50_000, 100_000))
    print_header("Model", "Users asked for", "Seconds", "Peak GB")
    for name in ("TAMMF+Blend", "BiasedMF"):
        folder = saved(work, f"{name}-large", **labelled(name), dataset="large")
        for users in (1000, 10_000):
            took = timed(work, folder / "model", users)
            print_row(name, f"{users:,}", f"{took['first']:.1f}", f"{took['peak']:.2f}")


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("--released", type=Path, metavar="DIR", help="a checkout of the earlier release")
    parser.add_argument(
        "--work", type=Path, metavar="DIR", help="keep the trained models here, and reuse them"
    )
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = Path(options.work or scratch).absolute()
        on_ml_1m(options.data, folder, options.released and options.released.absolute())
        print()
        on_a_large_catalogue(folder)
