"""The part of docs/results.md about the published forms, from the tables that `reproduce` wrote."""

import shutil
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.common import FOLDER, as_table
from recbole_ext.experiments.papers.findings import study_lines, with_interval
from recbole_ext.experiments.papers.verdicts import FAILS, HOLDS, NO_CAUSE, NOT_SHOWN, SMALLER
from recbole_ext.experiments.report.content import spelt

VECTORS = "glove.txt.gz"
DATASETS = {
    "TAMMF": ["ml-100k", "filmtrust"],
    "ITFR": ["ml-100k"],
    "AM_LST": ["ml-100k"],
    "HARMF": ["amazon-musical-instruments"],
    "NMACDR": ["douban-book-to-music", "douban-music-to-book", "amazon-baby-to-toys"],
}
_TABLES = ("summary", "verdicts", "studies", "mean_errors", "tuned")
_VERDICTS = (HOLDS, SMALLER, NO_CAUSE, FAILS, NOT_SHOWN)


def arguments_of(paper: str) -> list[str]:
    vectors = [f"--word_vectors={VECTORS}"] * (paper == "HARMF")
    return ["reproduce", paper, f"--dataset={','.join(DATASETS[paper])}", *vectors]


def keep(paper: str, out: Path) -> None:
    (folder := FOLDER / "accuracy/results" / paper).mkdir(exist_ok=True)
    for name in _TABLES:
        shutil.copyfile(out / f"{name}.csv", folder / f"{name}.csv")


def read(paper: str, name: str) -> pd.DataFrame:
    return pd.read_csv(
        FOLDER / "accuracy/results" / paper / f"{name}.csv", dtype={"value": str, "claimed": str}
    )


def tally() -> str:
    counts = {paper: read(paper, "verdicts")["verdict"].value_counts() for paper in DATASETS}
    rows = [
        [f"[{paper}](#{paper.lower()})", *(str(own.get(verdict, 0)) for verdict in _VERDICTS)]
        for paper, own in counts.items()
    ]
    return as_table(["Paper", *map(str.capitalize, _VERDICTS)], rows)


def command(paper: str) -> str:
    return f"```bash\nrecbole-ext {' '.join(arguments_of(paper))}\n```"


def verdicts(paper: str) -> str:
    rows = []
    for (claim, metric), of_data in read(paper, "verdicts").groupby(["claim", "metric"], sort=False):
        claimed = " or ".join(of_data["claimed"].dropna().unique())
        rows.append([claim, spelt(metric), claimed, *map(_cell, of_data.itertuples())])
    return as_table(["Claim", "Metric", "Claimed", *DATASETS[paper]], rows)


def _cell(row: Any) -> str:
    verdict = f"**{row.verdict}**" if row.verdict in (HOLDS, FAILS) else row.verdict
    return ": ".join(filter(None, [verdict, with_interval(row)]))


def scores(paper: str) -> str:
    summary, metrics = read(paper, "summary"), read(paper, "verdicts")["metric"].unique()
    columns = [(dataset, metric) for dataset in DATASETS[paper] for metric in metrics]
    by_row, is_single = summary.set_index(["model", "dataset"]), len(DATASETS[paper]) == 1
    rows = [
        [model, *(_score(by_row.loc[model, dataset], metric) for dataset, metric in columns)]
        for model in summary["model"].unique()
    ]
    header = [spelt(metric) + f", {dataset}" * (not is_single) for dataset, metric in columns]
    return as_table(["Model", *header], rows)


def _score(row: pd.Series, metric: str) -> str:
    return "" if pd.isna(row[metric]) else f"{row[metric]:.4f} ± {row[f'{metric}_std']:.4f}"


def studies(paper: str) -> str:
    lines = study_lines(read(paper, "studies"))
    rows = [
        [line.model, f"`{line.setting}`", line.metric, line.scores.replace("*", " (used)")]
        for line in lines[~lines["metric"].isin(["MAE", "Hit@10"])].itertuples()
    ]
    return as_table(["Model", "Setting", "Metric", f"Validation scores on {DATASETS[paper][0]}"], rows)


def mean_errors(paper: str) -> str:
    table = read(paper, "mean_errors")
    rows = [
        [dataset, *(f"{error:+.3f}" for error in errors)]
        for dataset, _, *errors in table[table["model"] == paper].values
    ]
    return as_table(["Data", "All test users", "Users with at most five source ratings"], rows)
