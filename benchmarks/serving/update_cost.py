"""What `update` costs for a day of ML-1M's ratings, beside a `refit`."""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import recbole_ext
from benchmarks.common import parser_with_data, print_header, print_row, stage
from benchmarks.serving.recommend import MODELS, labelled, saved
from benchmarks.serving.recommend_timer import seconds
from recbole_ext.common.time_units import DAY


def typical_day(rows: pd.DataFrame) -> pd.DataFrame:
    """The day nearest to the mean number of events, moved to the end of the data, with other films."""
    counts = (days := rows.timestamp // DAY).value_counts()
    day = rows[days == (counts - counts.mean()).abs().idxmin()]
    items = day.item_id.sample(frac=1, random_state=0).to_numpy()
    return day.assign(timestamp=day.timestamp % DAY + (days.max() + 1) * DAY, item_id=items)


def measure(label: str, day: pd.DataFrame, epochs: int | None) -> None:
    run = saved(Path(), label, **labelled(label), dataset="ml-1m")
    with TemporaryDirectory() as out:
        refit = seconds(recbole_ext.refit, run, out, epochs=epochs)
        model = recbole_ext.load(out)

        def in_memory(events: pd.DataFrame) -> Any:
            return model.update(events).recommend(events.user_id.iloc[0])

        in_memory(day[:1])
        took = [seconds(in_memory, day[:1]), seconds(in_memory, day)]
        took.append(seconds(lambda: recbole_ext.load(out).update(day).save(Path(out, "model"))))
    print_row(
        label, *(f"{each:.3f}" for each in took), f"{refit:.0f}", *(f"1/{refit / t:.0f}" for t in took[1:])
    )


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("--work", type=Path, metavar="DIR", help="as for `recommend`")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["Blend", "TAMMF"])
    parser.add_argument("--epochs", type=int, default=1, help="of the refit")
    options = parser.parse_args()
    data = options.data.absolute()
    with TemporaryDirectory() as scratch, chdir(options.work or scratch):
        stage(data, "ml-1m", Path())
        ratings = pd.read_csv("dataset/ml-1m/ml-1m.inter", sep="\t", dtype={0: str, 1: str})
        events = typical_day(ratings.set_axis(["user_id", "item_id", "rating", "timestamp"], axis=1))
        print(f"A day has {len(events):,} events of {events.user_id.nunique()} users.\n")
        times = "One event, s", "A day, s", "With load and save, s", "refit, s"
        print_header("Model", *times, "A day against refit", "With load and save")
        for name in options.models:
            measure(name, events, options.epochs)
