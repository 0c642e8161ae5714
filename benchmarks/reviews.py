"""What text adds to rating prediction: HARMF beside its baselines, on the same splits."""

from argparse import Namespace
from pathlib import Path
from statistics import mean, stdev
from tempfile import TemporaryDirectory
from typing import Any

from common import on_one_split, parser_with_runs, print_header, print_row, run_model, stage

from recbole_ext.models.context_aware.harmf import HARMF
from recbole_ext.plugin.registry import MODELS

VECTORS = "glove/glove.6B.50d.10k.txt.gz"
PROTOCOLS = {"amazon-musical-instruments": "rating", "ml-100k-plots": "cold-item"}
# The others are compared with the first.
ROWS: dict[str, dict[str, Any]] = {
    "Bias": {"model": "Bias"},
    "HARMF": {"model": "HARMF"},
    "HARMF-shuffled": {"model": "HARMF", "shuffle_text": True},
    "HARMF-no-regression": {"model": "HARMF", "text_regression": False},
    "DRMF": {"model": "DRMF"},
    "ConvMF": {"model": "ConvMF"},
    "PMF": {"model": "PMF"},
    "HARMF-paper": {"model": "HARMF", "preset": "paper"},
    "DRMF-paper": {"model": "DRMF", "preset": "paper"},
    "ConvMF-paper": {"model": "ConvMF", "preset": "paper"},
    "PMF-paper": {"model": "PMF", "preset": "paper"},
}


def measure(row: str, dataset: str, seed: int, options: Namespace) -> dict[str, Any]:
    settings = {"dataset": dataset, "protocol": PROTOCOLS[dataset], "seed": seed, "preset": options.preset}
    settings |= ROWS[row]
    if issubclass(MODELS[settings["model"]], HARMF):
        settings["word_vectors"] = (options.data / VECTORS).absolute()
    if options.epochs:
        settings["epochs"] = options.epochs
    with TemporaryDirectory() as folder:
        stage(options.data, dataset, Path(folder))
        return run_model(Path(folder), options.threads, **settings)[0]


def compare(dataset: str, options: Namespace) -> None:
    print(f"\n{dataset}, {PROTOCOLS[dataset]}, seeds {options.seeds}\n")
    print_header(
        "Model", "Valid RMSE", "Test RMSE", "Test MAE", f"RMSE against {options.models[0]}", "Epochs"
    )
    first: list[float] = []
    for row, runs in on_one_split(measure, dataset, options):
        errors = [run["test"]["rmse"] for run in runs]
        first = first or errors
        changes = [100 * (error / base - 1) for error, base in zip(errors, first, strict=True)]
        spread = f" ± {stdev(changes):.2f}" if len(changes) > 1 else ""
        print_row(
            row,
            f"{mean(run['valid']['rmse'] for run in runs):.4f}",
            f"{mean(errors):.4f}",
            f"{mean(run['test']['mae'] for run in runs):.4f}",
            "" if errors is first else f"{mean(changes):+.2f}%{spread}",
            f"{mean(run['epochs_run'] for run in runs):.0f}",
        )


def main() -> None:
    parser = parser_with_runs(__doc__, list(PROTOCOLS), list(ROWS))
    parser.set_defaults(seeds=list(range(2020, 2025)))
    options = parser.parse_args()
    for dataset in options.datasets:
        compare(dataset, options)


if __name__ == "__main__":
    main()
