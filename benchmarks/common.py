"""What the benchmarks share: their data sets, and runs in a process of their own."""

import json
import os
import shutil
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from recbole_ext.sources import amazon, beauty, filmtrust, plots, ratings

FOLDER = Path(__file__).resolve().parent
DATASETS = ("ml-100k", "ml-1m", "filmtrust")
_BARE_RATINGS = {
    "douban-book": ("douban/book.tsv.gz", "\t"),
    "douban-music": ("douban/music.tsv.gz", "\t"),
    "amazon-baby": ("amazon-baby-toys/baby.csv.gz", ","),
    "amazon-toys": ("amazon-baby-toys/toys.csv.gz", ","),
}


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def parser_with_data(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="folder with the data sets, as docs/benchmarks/ describes it")
    return parser


def parser_with_runs(description: str | None, datasets: list[str], models: list[str]) -> ArgumentParser:
    parser = parser_with_data(description)
    parser.add_argument("--datasets", nargs="+", choices=datasets, default=datasets[:1])
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--seeds", nargs="+", type=int, default=[2020, 2021, 2022])
    parser.add_argument("--preset")
    parser.add_argument("--epochs", type=int, help="the most that a run may take")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once; above 1, no times are given")
    return parser


def on_one_split(
    measure: Callable[[str, str, int, Namespace], dict[str, Any]], dataset: str, options: Namespace
) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """Each model with its results by seed."""
    fingerprints = set()
    with ThreadPoolExecutor(options.jobs) as pool:
        started = {
            model: [pool.submit(measure, model, dataset, seed, options) for seed in options.seeds]
            for model in options.models
        }
        for model, futures in started.items():
            runs = [future.result() for future in futures]
            fingerprints.add(tuple(run["split_fingerprint"] for run in runs))
            yield model, runs
    if len(fingerprints) > 1:
        sys.exit("The models were given different splits.")
    print(f"\nSplit {', '.join(dict.fromkeys(fingerprints.pop()))}")


def stage(data: Path, dataset: str, work: Path) -> None:
    """Put the data set where a run in the folder `work` finds it."""
    target = work / "dataset" / dataset / f"{dataset}.inter"
    if dataset == "filmtrust":
        filmtrust.convert(data / dataset / "ratings.txt", target)
    elif dataset == "amazon-beauty":
        beauty.convert(data / dataset / "interactions.tsv.gz", data / dataset / "items.csv.gz", target.parent)
    elif dataset == "amazon-musical-instruments":
        amazon.convert(data / dataset / "reviews_Musical_Instruments_5.json.gz", target.parent)
    elif dataset == "ml-100k-plots":
        plots.convert(data / dataset / "plots.csv.gz", target.parent)
    elif dataset in _BARE_RATINGS:
        path, separator = _BARE_RATINGS[dataset]
        ratings.convert(data / path, separator, target.parent)
    elif dataset != "ml-100k":
        shutil.copytree(data / dataset, target.parent, copy_function=shutil.copyfile)


def run_python(arguments: list[str], work: Path, threads: int) -> Cost:
    """The wall time and peak memory of a whole process."""
    finished = subprocess.run(
        [sys.executable, FOLDER / "measure.py", *arguments],
        cwd=work,
        env=os.environ | {"OMP_NUM_THREADS": str(threads)},
        capture_output=True,
        text=True,
    )
    if finished.returncode:
        sys.exit(f"{arguments} failed:\n{finished.stderr[-2000:]}")
    return Cost(*map(float, finished.stdout.split()))


def run_model(work: Path, threads: int, **settings: Any) -> tuple[dict[str, Any], Cost]:
    """Run `recbole-ext run`, and return its results.json."""
    script = FOLDER.parent / "run_recbole_ext.py"
    flags = [f"--{key}={value}" for key, value in settings.items()]
    cost = run_python([str(script), *flags, "--results_dir=results", "--show_progress=False"], work, threads)
    return json.loads((work / "results" / "results.json").read_text()), cost


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")
