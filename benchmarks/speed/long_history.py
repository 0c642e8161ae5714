"""What one user with 100,000 events costs an epoch of AM_LST."""

from argparse import ArgumentParser
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import pandas as pd

from benchmarks import made_up
from benchmarks.common import print_header, print_row
from benchmarks.pipeline import prepare

ROWS, LONGEST = 200_000, 100_000


def seconds_an_epoch(dataset: str, longest_history: int | None) -> float:
    run, start = prepare("AM_LST", dataset, longest_history=longest_history, metrics=["RMSE"]), perf_counter()
    run.trainer._train_epoch(run.train, 0)
    return perf_counter() - start


if __name__ == "__main__":
    ArgumentParser(description=__doc__).parse_args()
    with TemporaryDirectory() as folder, chdir(folder):
        rows = pd.concat(made_up.ratings(ROWS, 2000, 2000), ignore_index=True)
        user = rows.columns[0]
        lopsided = rows.assign(**{user: rows[user].mask(rows.index < LONGEST, rows[user][0])})
        for name, table in (("even", rows), ("lopsided", lopsided)):
            made_up.write(Path("dataset", name, f"{name}.inter"), iter([table]))
        print_header("Rows", "`longest_history`", "Seconds", "Against the first")
        cases = [("even", 4096), ("lopsided", 4096), ("lopsided", None)]
        times = [seconds_an_epoch(*case) for case in cases]
        for (name, longest), seconds in zip(cases, times, strict=True):
            print_row(name, longest or "none", f"{seconds:.1f}", f"{seconds / times[0]:.1f}")
