"""What ten times the data costs each model, on made-up data."""

import json
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import made_up
from benchmarks.common import print_header, print_row, run_python

# The first epoch of the last two also chooses lambdas and factorises. list_cost.py times the lists.
_MODELS: dict[str, dict[str, Any]] = {
    "TAMMF": {"epochs": 1, "list_readout": False},
    "ITFR": {"epochs": 1, "protocol": "next-item"},
    "AM_LST": {"epochs": 1},
    "HARMF": {"epochs": 2, "list_readout": False},
    "NMACDR": {"epochs": 2, "list_readout": False},
}


def data_for(model: str, times: int, work: Path) -> dict[str, str]:
    """Writes them once, and returns the settings that name them."""
    rows, count = (10_000 * times, 1000 * times) if model == "HARMF" else (1_000_000 * times, 10_000 * times)
    keys = ["dataset", "source_dataset"] if model == "NMACDR" else ["dataset"]
    names = {key: f"{key}-{rows}-in-{len(keys)}" for key in keys}
    for seed, name in enumerate(names.values()):
        if not (path := work / "dataset" / name / f"{name}.inter").exists():
            tables = made_up.ratings(rows // len(keys), count, count // len(keys), seed)
            made_up.write(path, map(made_up.with_reviews, tables) if model == "HARMF" else tables)
    return names


def measure(model: str, times: int, work: Path) -> dict[str, float]:
    settings = {"model": model, **_MODELS[model], **data_for(model, times, work)}
    cost = run_python(["-m", "benchmarks.speed.growth_timer", json.dumps(settings)], work, 2)
    seconds = json.loads((work / "figures.json").read_text())
    return {f"{name}, s": value for name, value in seconds.items()} | {"Peak GB": cost.gigabytes}


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=_MODELS, default=list(_MODELS))
    models = parser.parse_args().models
    print_header("Model", "Measure", "Smaller", "Ten times larger", "Ratio")
    with TemporaryDirectory() as folder:
        for model in models:
            # The short run is noisier, so it is made before the long one and after it.
            before, larger, after = (measure(model, times, Path(folder)) for times in (1, 10, 1))
            smaller = {name: (before[name] + after[name]) / 2 for name in larger}
            for name in smaller:
                places = 2 if "GB" in name else 1
                cells = (f"{figures[name]:.{places}f}" for figures in (smaller, larger))
                print_row(model, name, *cells, f"{larger[name] / smaller[name]:.1f}")
