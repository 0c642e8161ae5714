"""Accuracy of the sequential models under next-item, and of the same checkpoints under next-item-100."""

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

# RecBole's models get the loss and the training aids that are ITFR's defaults.
AS_ITFR = {
    "all_positions": True,
    "loss_type": "auto",
    "mask_seen": True,
    "averaging_epochs": 1,
    "train_batch_size": "auto",
    "stopping_step": 5,
}
MODELS: dict[str, dict[str, Any]] = {
    "ITFR": {},
    "IAFR": {},
    "TiSASRec": {},
    "SASRec": AS_ITFR,
    "Pop": {},
}


def measure(model: str, dataset: str, seed: int, options: Namespace) -> dict[str, Any]:
    settings = {"model": model, "dataset": dataset, "seed": seed, **MODELS[model]}
    if options.preset:
        aids = AS_ITFR.keys() - {"all_positions"}
        settings = {key: settings[key] for key in settings.keys() - aids} | {"preset": options.preset}
    if options.epochs and model != "Pop":
        settings["epochs"] = options.epochs
    with TemporaryDirectory() as folder:
        work = Path(folder)
        stage(options.data, dataset, work)
        results, cost = run_model(work, options.threads, protocol="next-item", **settings)
        run_python([str(FOLDER / "rescore.py"), json.dumps(settings)], work, options.threads)
        return {**results, "cost": cost, "sampled": json.loads((work / "sampled.json").read_text())}


def report(model: str, runs: list[dict[str, Any]], timed: bool) -> None:
    def average(part: str, metric: str) -> str:
        return f"{mean(run[part][metric] for run in runs):.4f}"

    costs = [
        f"{mean(run['train_seconds'] for run in runs):.0f}",
        f"{mean(run['cost'].seconds for run in runs):.0f}",
        f"{max(run['cost'].gigabytes for run in runs):.2f}",
    ]
    print_row(
        model,
        average("valid", "ndcg@10"),
        average("test", "ndcg@10"),
        ", ".join(f"{run['test']['ndcg@10']:.4f}" for run in runs),
        average("test", "hit@10"),
        average("sampled", "ndcg@10"),
        f"{mean(run['epochs_run'] for run in runs):.0f}",
        *costs * timed,
    )


def compare(dataset: str, options: Namespace) -> None:
    timed = options.jobs == 1
    print(f"\n{dataset}, seeds {options.seeds}, threads: {options.threads}\n")
    scores = ["Valid NDCG@10", "Test NDCG@10", "By seed", "Test Hit@10", "Test NDCG@10, 100 negatives"]
    print_header("Model", *scores, "Epochs", *["Training seconds", "All seconds", "Peak GB"] * timed)
    for model, runs in on_one_split(measure, dataset, options):
        report(model, runs, timed)


def main() -> None:
    options = parser_with_runs(__doc__, ["ml-100k", "amazon-beauty", "ml-1m"], list(MODELS)).parse_args()
    for dataset in options.datasets:
        compare(dataset, options)


if __name__ == "__main__":
    main()
