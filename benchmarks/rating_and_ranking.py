"""AM_LST and its baselines under rating-temporal, with each of its branches from the same checkpoint."""

import json
from argparse import Namespace
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from common import (
    FOLDER,
    on_one_split,
    parser_with_runs,
    print_header,
    print_row,
    run_model,
    run_python,
    stage,
)
from next_item import AS_ITFR

MODELS: dict[str, dict[str, Any]] = {
    "AM_LST": {},
    "RA_LST": {},
    "LFM": {},
    "GRU4Rec": {**AS_ITFR, "learning_rate": 0.005},
    "Bias": {},
    "Pop": {},
}


def measure(model: str, dataset: str, seed: int, options: Namespace) -> dict[str, Any]:
    settings = {"model": model, "dataset": dataset, "seed": seed, "preset": options.preset, **MODELS[model]}
    if options.epochs:
        settings["epochs"] = options.epochs
    with TemporaryDirectory() as folder:
        work = Path(folder)
        stage(options.data, dataset, work)
        results, cost = run_model(work, options.threads, protocol="rating-temporal", **settings)
        branches = {}
        if model == "AM_LST":
            run_python([str(FOLDER / "score_branches.py")], work, options.threads)
            branches = json.loads((work / "branches.json").read_text())
        return {**results, "cost": cost, "branches": branches}


def cells(scores: list[dict[str, float]]) -> list[str]:
    def column(metric: str, by_seed: bool = False) -> str:
        values = [run[metric] for run in scores if metric in run]
        each = f" ({', '.join(f'{value:.4f}' for value in values)})" if by_seed and len(values) > 1 else ""
        return f"{mean(values):.4f}{each}" if values else ""

    return [column("rmse", True), column("mae"), column("ndcg@10", True), column("recall@10")]


def report(model: str, runs: list[dict[str, Any]]) -> None:
    epochs, gigabytes = mean(run["epochs_run"] for run in runs), max(run["cost"].gigabytes for run in runs)
    print_row(model, *cells([run["test"] for run in runs]), f"{epochs:.0f}", f"{gigabytes:.2f}")
    for branch in runs[0]["branches"]:
        print_row(f"its {branch} branch", *cells([run["branches"][branch] for run in runs]), "", "")


def main() -> None:
    options = parser_with_runs(__doc__, ["ml-100k", "ml-1m"], list(MODELS)).parse_args()
    for dataset in options.datasets:
        print(f"\n{dataset}, seeds {options.seeds}\n")
        print_header("Model", "RMSE", "MAE", "NDCG@10", "Recall@10", "Epochs", "Peak GB")
        for model, runs in on_one_split(measure, dataset, options):
            report(model, runs)


if __name__ == "__main__":
    main()
