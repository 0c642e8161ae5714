"""How often `compare`'s test tells a model from itself, and how often it finds a true gain."""

from argparse import ArgumentParser
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.common import print_header, print_row
from recbole_ext import compare
from recbole_ext.experiments.kept_runs import KeptRun
from recbole_ext.experiments.significance import LEVEL, estimate
from recbole_ext.models.baselines.factorisation import BiasedMF
from recbole_ext.training import user_scores

SIDE, USERS, REPEATS = 3, 1000, 4000
# In percent of the score, the deviations of a seed's score and of how well a model suits a user.
_NOISES = [(0.3, 10), (1, 10), (1, 30), (3, 30)]
_OF_A_USER_IN_A_SEED = 20


class Reseeded(BiasedMF):
    """On the split that a seed draws, it trains as with another seed."""

    def __init__(self, config: Any, dataset: Any) -> None:
        torch.manual_seed(config["seed"] + 1000)
        super().__init__(config, dataset)


def values_of(model: Any, protocol: str, metric: str, seeds: int, out: Path, jobs: int) -> np.ndarray:
    """[user, seed]"""
    settings = {"protocol": protocol, "metrics": [metric.partition("@")[0]], "valid_metric": metric}
    found = compare([model], "ml-100k", seeds, out, jobs=jobs, config_dict=settings)
    runs = [KeptRun(out / "runs" / name) for name in found.runs.query("model == @found.first")["folder"]]
    table = str(user_scores.table_for(metric))
    totals = [user_scores.totals(run.table(table), metric) for run in runs]
    return user_scores.contributions(totals, metric).to_numpy()


def print_false_share(names: list[str], sides: list[tuple[np.ndarray, np.ndarray]], paired: bool) -> None:
    both = [estimate(mine, theirs, paired).p for mine, theirs in sides]
    means = ([side.mean(axis=1, keepdims=True) for side in pair] for pair in sides)
    users = [estimate(mine, theirs, paired).p for mine, theirs in means]
    print_row(*names, f"{len(sides):,}", *(f"{np.mean(np.less(p, LEVEL)):.1%}" for p in (both, users)))


def on_real_runs(seeds: int, out: Path, jobs: int) -> None:
    print_header("Model", "Protocol", "Metric", "Groupings", "False verdicts", "Counting only users")
    groups = list(map(list, combinations(range(seeds), SIDE)))
    for model, metric in (("BiasedMF", "rmse"), ("BPR", "ndcg@10")):
        values = values_of(model, "rating-temporal", metric, seeds, out, jobs)
        apart = [pair for pair in combinations(groups, 2) if not set(pair[0]) & set(pair[1])]
        sides = [(values[:, one], values[:, other]) for one, other in apart]
        print_false_share([model, "`rating-temporal`", metric.upper()], sides, paired=False)
    twins = [values_of(model, "rating", "rmse", seeds, out, jobs) for model in (BiasedMF, Reseeded)]
    sides = [(twins[0][:, group], twins[1][:, group]) for group in groups]
    print_false_share(["BiasedMF", "`rating`", "RMSE"], sides, paired=True)


def simulated(
    random: np.random.Generator, of_seeds: float, of_users: float, paired: bool
) -> list[np.ndarray]:
    """Two equally good models with a score of 100. A drawn split moves both alike, and by much."""
    shared = 100 + 50 * random.normal(size=(USERS, 1)) + paired * 5 * random.normal(size=SIDE)
    return [
        shared
        + of_users * random.normal(size=(USERS, 1))
        + of_seeds * random.normal(size=SIDE)
        + _OF_A_USER_IN_A_SEED * random.normal(size=(USERS, SIDE))
        for _ in range(2)
    ]


def in_simulation() -> None:
    print_header(
        "Split", "Seeds' noise", "Users' noise", "False verdicts", "Finds 1%", "Finds 3%", "Finds 10%"
    )
    random = np.random.default_rng(0)
    for paired in (False, True):
        for noises in _NOISES:
            pairs = (simulated(random, *noises, paired) for _ in range(REPEATS))
            nulls = [estimate(mine, theirs, paired) for mine, theirs in pairs]
            shares = [np.mean([each.p < LEVEL for each in nulls])]
            for gain in (1, 3, 10):
                gains = (each._replace(difference=each.difference + gain) for each in nulls)
                shares.append(np.mean([each.verdict("ndcg@10") == "better" for each in gains]))
            cells = (*(f"{noise}%" for noise in noises), *(f"{share:.1%}" for share in shares))
            print_row("drawn" if paired else "fixed", *cells)


def true_gains(out: Path, jobs: int) -> None:
    print_header("Model", "Against", "Metric", "Difference", "Interval", "Verdict")
    for models in (["BiasedMF", "TAMMF"], ["Pop", "ITFR"]):
        found = compare(models, "ml-100k", SIDE, out, jobs=jobs)
        tests: pd.DataFrame = found.differences.query("family == 'main' and model == @models[1]")
        for test in tests.itertuples():
            interval = f"{test.low:+.4f} to {test.high:+.4f}"
            print_row(
                test.model,
                test.against,
                test.metric.upper(),
                f"{test.difference:+.4f}",
                interval,
                test.verdict,
            )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--out", type=Path, help="keeps the runs, so that the script can be stopped and resumed"
    )
    options = parser.parse_args()
    in_simulation()
    with TemporaryDirectory() as folder:
        print()
        on_real_runs(options.seeds, options.out or Path(folder), options.jobs)
        print()
        true_gains(options.out or Path(folder), options.jobs)
