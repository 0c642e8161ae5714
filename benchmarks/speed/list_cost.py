"""What a blend adds to a run's training, and what it takes on a large catalogue."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from benchmarks import made_up
from benchmarks.common import parser_with_data, print_header, print_row, run_python, stage

_RUNS: list[dict[str, Any]] = [
    {"model": "TAMMF", "dataset": "ml-100k", "protocol": "rating"},
    {"model": "TAMMF", "dataset": "ml-100k", "protocol": "rating-temporal"},
    {"model": "HARMF", "dataset": "amazon-musical-instruments", "protocol": "rating"},
    {"model": "HARMF", "dataset": "ml-100k-plots", "protocol": "cold-item"},
    {"model": "NMACDR", "dataset": "amazon-toys", "protocol": "cold-user", "source_dataset": "amazon-baby"},
]
_LARGE = {"model": "TAMMF", "dataset": "large", "protocol": "rating-temporal"}


def time_parts(settings: dict[str, Any]) -> None:
    from benchmarks.pipeline import prepare
    from recbole_ext.training.run import watching

    run, seconds = prepare(**settings, metrics=["RMSE"], blend=True, list_readout=False), []

    def timed(fit_blend: Callable[..., None], *arguments: Any) -> None:
        start = perf_counter()
        fit_blend(*arguments)
        seconds.append(perf_counter() - start)

    with watching(run.trainer, "fit_blend", timed):
        start = perf_counter()
        run.trainer.fit_blend(run.parts[0], run.valid) if settings == _LARGE else run.fit(verbose=False)
    rest = perf_counter() - start - seconds[0]
    Path("figures.json").write_text(json.dumps([seconds[0], rest, run.model.n_items - 1]))


def main() -> None:
    data = parser_with_data(__doc__).parse_args().data
    print_header(
        "Model", "Data", "Protocol", "Items", "Blend, s", "The rest, s", "Ratio with the blend", "Peak GB"
    )
    with TemporaryDirectory() as folder:
        work = Path(folder)
        made_up.write(work / "large.csv", made_up.ratings(1_000_000, 50_000, 100_000))
        for settings in [*_RUNS, _LARGE]:
            if settings is _LARGE:
                convert = "from recbole_ext.cli import main; main()"
                run_python(["-c", convert, "convert", "table", "large.csv", "--name=large"], work, 1)
            for dataset in filter(None, map(settings.get, ("dataset", "source_dataset"))):
                stage(data, dataset, work)
            cost = run_python(["-m", "benchmarks.speed.list_cost", "--time", json.dumps(settings)], work, 2)
            lists, rest, items = json.loads((work / "figures.json").read_text())
            of_rest = ("", "") if settings is _LARGE else (f"{rest:.1f}", f"{1 + lists / rest:.2f}")
            about = settings["model"], settings["dataset"], settings["protocol"], f"{items:,}"
            print_row(*about, f"{lists:.1f}", *of_rest, f"{cost.gigabytes:.2f}")


if __name__ == "__main__":
    time_parts(json.loads(sys.argv[2])) if sys.argv[1:2] == ["--time"] else main()
