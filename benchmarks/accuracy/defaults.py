"""Runs our default models beside their peers, and writes results/ and docs/results.md."""

import json
import platform
import re
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.accuracy import results_page
from benchmarks.accuracy.contests import AGAINST_CONTROLS, AGAINST_PEERS
from benchmarks.accuracy.defaults_run import Figures
from benchmarks.accuracy.experiments import EXPERIMENTS, VECTORS
from benchmarks.common import parser_with_data, run_python, stage
from recbole_ext.common.files import write_text


def measure(data: Path, settings: dict[str, Any]) -> list[Figures]:
    if settings["model"] in ("HARMF", "DRMF", "ConvMF"):
        settings["word_vectors"] = str((data / VECTORS).absolute())
    with TemporaryDirectory() as folder:
        work = Path(folder)
        for dataset in filter(None, map(settings.get, ("dataset", "source_dataset"))):
            stage(data, dataset, work)
        run_python(["-m", "benchmarks.accuracy.defaults_run", json.dumps(settings)], work, 1)
        return json.loads((work / "figures.json").read_text())


def refresh(data: Path, name: str, labels: list[str], pool: ThreadPoolExecutor) -> None:
    """The run of NAME+Blend also gives the row NAME."""
    experiment = EXPERIMENTS[name]
    for label in (label for label in labels if f"{label}+Blend" not in labels):
        settings = [experiment.settings_of(label, seed) for seed in experiment.rows[label]]
        blended, *alone = zip(*pool.map(partial(measure, data), settings), strict=True)
        keep(name, label, blended)
        if alone and label.removesuffix("+Blend") in experiment.rows:
            keep(name, label.removesuffix("+Blend"), alone[0])


def keep(name: str, label: str, runs: Sequence[Figures]) -> None:
    seeds, results = EXPERIMENTS[name].rows[label], results_page.read(name)
    for seed, (split, *_) in zip(seeds, runs, strict=True):
        if results["splits"].setdefault(str(seed), split) != split:
            sys.exit(
                f"{label} got another split than the rest of {name}. If the data changed, delete its file."
            )
    by_seed = {metric: [round(scores[metric], 4) for _, scores, _ in runs] for metric in runs[0][1]}
    means = {metric: round(mean(scores), 4) for metric, scores in by_seed.items()}
    results["rows"][label] = {"seeds": seeds, "processor": processor(), "means": means, "by_seed": by_seed}
    if any(each.experiment == name for each in (*AGAINST_PEERS, *AGAINST_CONTROLS)):
        by_group = {metric: [groups[metric] for *_, groups in runs] for metric in runs[0][2]}
        results["rows"][label]["by_group"] = by_group
    write_text(results_page.file_of(name), results_page.as_json(results))
    print(name, label, means, flush=True)


def processor() -> str:
    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", about.read_text()) if about.exists() else None
    return re.sub(r"\(R\)| Processor", "", named[1]) if named else platform.processor()


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument(
        "--experiments", nargs="*", default=[""], help="the beginnings of their names; default: all"
    )
    parser.add_argument("--rows", nargs="+", help="their labels; default: all")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, on a thread each")
    options = parser.parse_args()
    with ThreadPoolExecutor(options.jobs) as pool:
        for name in (name for name in EXPERIMENTS if name.startswith(tuple(options.experiments))):
            labels = [label for label in EXPERIMENTS[name].rows if label in (options.rows or [label])]
            refresh(options.data, name, labels, pool)
    results_page.write()
