"""What solving the lists adds to a default run's training, and what it takes on a large catalogue."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import made_up
from common import parser_with_data, print_header, print_row, run_python, stage

_RUNS: list[dict[str, Any]] = [
    {"model": "TAMMF", "dataset": "ml-100k", "protocol": "rating"},
    {"model": "TAMMF", "dataset": "ml-100k", "protocol": "rating-temporal"},
    {"model": "HARMF", "dataset": "amazon-musical-instruments", "protocol": "rating"},
    {"model": "HARMF", "dataset": "ml-100k-plots", "protocol": "cold-item"},
    {"model": "NMACDR", "dataset": "amazon-toys", "protocol": "cold-user", "source_dataset": "amazon-baby"},
]
_LARGE = {"model": "TAMMF", "dataset": "large", "protocol": "rating-temporal"}


def time_parts(settings: dict[str, Any]) -> None:
    from pipeline import prepare

    run, start = prepare(**settings, metrics=["RMSE"]), perf_counter()
    run.model.solve_lists()
    solved = perf_counter()
    if settings != _LARGE:
        run.fit(verbose=False)
    Path("figures.json").write_text(
        json.dumps([solved - start, perf_counter() - solved, run.model.n_items - 1])
    )


def main() -> None:
    data = parser_with_data(__doc__).parse_args().data
    print_header(
        "Model", "Data", "Protocol", "Items", "Lists, s", "The rest, s", "Ratio with lists", "Peak GB"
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
            cost = run_python([str(Path(__file__).resolve()), "--time", json.dumps(settings)], work, 2)
            lists, rest, items = json.loads((work / "figures.json").read_text())
            of_rest = ("", "") if settings is _LARGE else (f"{rest:.1f}", f"{1 + lists / rest:.2f}")
            about = settings["model"], settings["dataset"], settings["protocol"], f"{items:,}"
            print_row(*about, f"{lists:.1f}", *of_rest, f"{cost.gigabytes:.2f}")


if __name__ == "__main__":
    time_parts(json.loads(sys.argv[2])) if sys.argv[1:2] == ["--time"] else main()
