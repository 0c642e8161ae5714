"""The top 10 for all of ML-1M's users and for one, beside implicit's ALS and an earlier release."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import pandas as pd

from benchmarks.common import parser_with_data, print_header, print_row, run_model, run_python, stage

# What serving costs does not depend on how well a model is trained.
_BRIEFLY: dict[str, Any] = {"epochs": 1, "eval_step": 0}
MODELS: dict[str, dict[str, Any]] = {
    "Blend": {},
    "Blend by date": {"model": "Blend", "protocol": "by-date"},
    "TAMMF": {"list_epochs": 1},
    "ITFR": {"protocol": "next-item"},
    "BPR": {"protocol": "top-n"},
}
_OF_ONE_USER = {"one": "One user", "frame": "As a DataFrame", "recent": "`recent`", "new": "`history`"}


def labelled(label: str) -> dict[str, Any]:
    return {"model": label} | MODELS[label]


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
    cells = {"loading": "", "later": "", **dict.fromkeys(_OF_ONE_USER, "")}
    for key in cells.keys() & took.keys():
        cells[key] = f"{took[key] * (1000 if key in _OF_ONE_USER else 1):.2f}"
        if (of_peer := peer.get("one" if key == "frame" else key)) and took is not peer:
            cells[key] += f" ({took[key] / of_peer:.1f}x)"
    print_row(name, *cells.values(), f"{took['peak']:.2f}")


def on_ml_1m(data: Path, work: Path, names: list[str], released: Path | None) -> None:
    stage(data, "ml-1m", work)
    rows = pd.read_csv(work / "dataset/ml-1m/ml-1m.inter", sep="\t", nrows=50)
    rows.iloc[:, 1:].to_csv(work / "history.csv", index=False)
    folders = {name: saved(work, name, **labelled(name), dataset="ml-1m") for name in names}
    for name in names if released else ():
        settings = labelled(name) | {"dataset": "ml-1m", "checkout": released}
        folders[f"{name}, earlier"] = saved(work, f"{name}-earlier", **settings)
    of_one = (f"{title}, ms" for title in _OF_ONE_USER.values())
    print_header("Model", "Loading, s", "All users, s", *of_one, "Peak GB")
    show("implicit's ALS", peer := timed(work, "ALS"), peer)
    for name, folder in folders.items():
        with patch.dict(os.environ, {} if name in MODELS else {"PYTHONPATH": str(released)}):
            show(name, timed(work, folder / "model"), peer)


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("--released", type=Path, metavar="DIR", help="a checkout of the earlier release")
    parser.add_argument(
        "--work", type=Path, metavar="DIR", help="keep the trained models here, and reuse them"
    )
    parser.add_argument(
        "--models", nargs="+", choices=MODELS, default=["Blend", "Blend by date", "TAMMF", "ITFR"]
    )
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = Path(options.work or scratch).absolute()
        on_ml_1m(options.data, folder, options.models, options.released and options.released.absolute())
