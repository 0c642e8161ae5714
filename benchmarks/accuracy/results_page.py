"""docs/results.md, from results.md.jinja and the files in results/.

A row has `means` and `by_seed`, and for the test `by_group`. Where the seeds' scores were not kept, it has
`spread` instead: the standard deviation over the seeds of its change, in percent, from the file's first row.
"""

import json
from math import hypot, inf, isfinite, sqrt
from pathlib import Path
from statistics import mean, stdev
from types import SimpleNamespace
from typing import Any

import numpy as np
from jinja2 import StrictUndefined, Template

from benchmarks.accuracy import log_contests, paper_results
from benchmarks.accuracy.contests import AGAINST_CONTROLS, AGAINST_PEERS, Contest
from benchmarks.accuracy.experiments import EXPERIMENTS
from benchmarks.common import FOLDER, as_table
from recbole_ext.common.files import write_text
from recbole_ext.experiments.papers.findings import with_interval
from recbole_ext.experiments.papers.verdicts import FEWEST_SEEDS, NOT_SHOWN
from recbole_ext.experiments.significance import LEVEL, Estimate, estimate

Row = dict[str, Any]


def file_of(name: str) -> Path:
    return Path(__file__).parent / "results" / f"{name}.json"


def read(name: str) -> dict[str, Any]:
    return json.loads(file_of(name).read_text()) if file_of(name).exists() else {"splits": {}, "rows": {}}


def as_json(results: dict[str, Any]) -> str:
    """A row a line, so that a change shows in a diff."""
    rows = ",\n".join(f"  {json.dumps(label)}: {json.dumps(row)}" for label, row in results["rows"].items())
    return f'{{"splits": {json.dumps(results["splits"])},\n "rows": {{\n{rows}\n}}}}\n'


def render() -> str:
    header = ["Data and protocol", "Metric", "Ours", "{}", "Gain", "Verdict"]
    peers, controls = (
        as_table([name.format(rival) for name in header], list(map(_judged, contests)))
        for rival, contests in (("Best peer", AGAINST_PEERS), ("Control", AGAINST_CONTROLS))
    )
    template = (FOLDER / "accuracy/results.md.jinja").read_text("utf-8")
    return Template(template, undefined=StrictUndefined, keep_trailing_newline=True).render(
        papers=paper_results,
        logs=log_contests.tables(),
        peers=peers,
        controls=controls,
        all_figures="\n\n".join(part for name in EXPERIMENTS for part in _all_figures(name)),
    )


def write() -> None:
    write_text(FOLDER.parent / "docs/results.md", render())


def _judged(contest: Contest) -> list[str]:
    results, metric, sign = read(contest.experiment), contest.metric, _sign(contest.metric)
    rows, experiment = results["rows"], EXPERIMENTS[contest.experiment]
    best = max(rows.keys() & contest.rivals, key=lambda label: (sign * rows[label]["means"][metric], label))
    pair = rows[contest.model], rows[best]
    seeds = [seed for seed in pair[0]["seeds"] if seed in pair[1]["seeds"]]
    mine, theirs = (_score(row, metric, seeds) for row in pair)
    found = _estimate(pair, metric, seeds, len(set(results["splits"].values())) > 1)
    has_users = all(metric in row.get("by_group", {}) for row in pair)
    gain, low, high = sign * 100 * (mine / theirs - 1), -inf, inf
    if found and len(seeds) >= FEWEST_SEEDS:
        low, high = sorted(sign * 100 * bound / theirs for bound in found.interval(LEVEL))
    shown, verdict = f"{gain:+z.1f}%", NOT_SHOWN
    if isfinite(low):
        shown = with_interval(SimpleNamespace(gain=gain, low=low, high=high)) + ", seeds only" * (
            not has_users
        )
        if low <= 0 <= high:
            verdict = "no clear difference"
        elif has_users:
            verdict = "**ahead**" if low > 0 else "**behind**"
    return [
        f"[{experiment.title}](#{contest.experiment}), `{experiment.settings['protocol']}`",
        _name_of(metric),
        f"{_label(contest.model)} {mine:.4f}",
        f"{_label(best)} {theirs:.4f}",
        shown + ", one seed" * (len(seeds) == 1),
        verdict,
    ]


def _name_of(metric: str) -> str:
    name, comma, rest = metric.partition(",")
    return name.upper() + comma + rest


def _label(label: str) -> str:
    model, _, variants = label.partition(", ")
    return f"{model} ({variants})" if variants else model


def _sign(metric: str) -> int:
    return 1 if "@" in metric else -1


def _by_seed(row: Row, metric: str, seeds: list[int]) -> list[float]:
    scores = dict(zip(row["seeds"], row.get("by_seed", {}).get(metric, []), strict=False))
    return [scores[seed] for seed in seeds] if set(seeds) <= scores.keys() else []


def _score(row: Row, metric: str, seeds: list[int]) -> float:
    return mean(_by_seed(row, metric, seeds) or [row["means"][metric]])


def _estimate(rows: tuple[Row, Row], metric: str, seeds: list[int], paired: bool) -> Estimate | None:
    """From as much as the two rows have kept."""
    if all(metric in row.get("by_group", {}) for row in rows):
        mine, theirs = ([row["by_group"][metric][row["seeds"].index(seed)] for seed in seeds] for row in rows)
        return estimate(np.transpose(mine), np.transpose(theirs), paired)
    if len(seeds) == 1:
        return None
    mine, theirs = (_by_seed(row, metric, seeds) for row in rows)
    if mine and theirs:
        return estimate(np.array([mine]), np.array([theirs]), paired)
    if not all(metric in row.get("spread", {}) for row in rows):
        return None
    # As if the two varied apart, which overstates it.
    spread = hypot(*(row["spread"][metric] for row in rows)) / 100 * rows[1]["means"][metric]
    difference = rows[0]["means"][metric] - rows[1]["means"][metric]
    return Estimate(difference, spread / sqrt(len(seeds)), len(seeds) - 1)


def _all_figures(name: str) -> list[str]:
    experiment, rows = EXPERIMENTS[name], read(name)["rows"]
    metrics = list(dict.fromkeys(metric for row in rows.values() for metric in row["means"]))
    cells = [
        [label, str(len(rows[label]["seeds"])), *(_figure(rows[label], metric) for metric in metrics)]
        for label in experiment.rows
        if label in rows
    ]
    processors = "; ".join(sorted({row["processor"] for row in rows.values()}))
    about = f"{experiment.title}, under `{experiment.settings['protocol']}`. One thread of: {processors}."
    return [f"### {name}", about, as_table(["Model", "Seeds", *map(_name_of, metrics)], cells)]


def _figure(row: Row, metric: str) -> str:
    scores = _by_seed(row, metric, row["seeds"])
    spread = f" ± {stdev(scores):.4f}" if len(scores) > 1 else ""
    return f"{row['means'][metric]:.4f}{spread}" if metric in row["means"] else ""
