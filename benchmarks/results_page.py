"""docs/results.md, from the files in results/.

A row has `means` and `by_seed`, and for the test `by_group`. Where the seeds' scores were not kept, it has
`spread` instead: the standard deviation over the seeds of its change, in percent, from the file's first row.
"""

import json
from math import hypot, sqrt
from pathlib import Path
from statistics import mean, stdev
from textwrap import fill
from typing import Any

import numpy as np
from claims import PAPERS, Claim, Paper
from experiments import EXPERIMENTS

from recbole_ext.experiments.significance import LEVEL, Estimate, estimate

Row = dict[str, Any]

_SIMPLE = ("BiasTransfer", "Bias", "Pop", "FadedRidge")
_OUTSIDE = ("myFM", "Surprise SVD", "SASRec", "GRU4Rec")
# These have the same split.
_PEERS_FROM = {"am_lst-ml-100k": "tammf-by-time"}

_METHOD = """Scores are on test rows. A model has our additions unless it is marked `paper`, which is the
published form.

A gain is the first model's lead over the second, with its 95% interval by
[the test of `compare`](experiments.md#the-test). A claim holds if that interval is above zero, and the gain
is at least half of any size that the paper gives. So "does not hold" covers a gain that is too small to tell
from noise. With one seed, the interval counts only users.

For some rows the users' scores were not kept. Their interval counts only the seeds, and is marked so. That is
enough to show that a gain is unclear, but a claim cannot hold by it, and is then "not tested".

[The method](benchmarks/accuracy.md) has the data, the peers and how settings were chosen. This command runs
everything again, which takes many hours, and writes this page from [the result files](../benchmarks/results):

```bash
python benchmarks/accuracy.py DATA --jobs 2
```"""

_OF_LISTS = """The [read-outs for lists](lists.md) are our additions, and no claim of the papers. These are
their NDCG@10 with the default settings. EASE has the best of seven strengths on the validation rows. A run
has one epoch, since no later one changes a list."""


def file_of(name: str) -> Path:
    return Path(__file__).parent / "results" / f"{name}.json"


def read(name: str) -> dict[str, Any]:
    return json.loads(file_of(name).read_text()) if file_of(name).exists() else {"splits": {}, "rows": {}}


def as_json(results: dict[str, Any]) -> str:
    """A row a line, so that a change shows in a diff."""
    rows = ",\n".join(f"  {json.dumps(label)}: {json.dumps(row)}" for label, row in results["rows"].items())
    return f'{{"splits": {json.dumps(results["splits"])},\n "rows": {{\n{rows}\n}}}}\n'


def render() -> str:
    summaries = [[f"[{paper.name}](#{paper.name.lower()})", paper.summary] for paper in PAPERS]
    parts = ["# Results: which papers' claims hold", _table(["Paper", "In short"], summaries), _METHOD]
    parts += [part for paper in PAPERS for part in _claims_of(paper)]
    parts += _lists()
    parts += ["## All figures", "Means, with the standard deviation over the seeds where it was kept."]
    parts += [part for name in EXPERIMENTS for part in _all_figures(name)]
    return "\n\n".join(parts) + "\n"


def _claims_of(paper: Paper) -> list[str]:
    header = [
        "Claim",
        "Data and metric",
        "Measured",
        "Gain",
        "Simple baseline",
        "Best outside peer",
        "Verdict",
    ]
    command = f"python benchmarks/accuracy.py DATA --experiments {paper.name.lower()}"
    return [
        f"## {paper.name}",
        _table(header, list(map(_judged, paper.claims))),
        fill(paper.reading, 120, break_on_hyphens=False),
        f"```bash\n{command}\n```",
    ]


def _lists() -> list[str]:
    cells = []
    for name in (name for name in EXPERIMENTS if name.startswith("lists")):
        experiment, rows = EXPERIMENTS[name], read(name)["rows"]
        ours, *others = (
            f"{_label(label)} {rows[label]['means']['ndcg@10']:.4f}"
            for label in experiment.rows
            if label in rows
        )
        cells.append(
            [f"[{experiment.title}](#{name}), `{experiment.settings['protocol']}`", ours, "; ".join(others)]
        )
    command = "python benchmarks/accuracy.py DATA --experiments lists fields"
    return [
        "## Lists",
        _OF_LISTS,
        _table(["Data and protocol", "Ours", "Beside it"], cells),
        f"```bash\n{command}\n```",
    ]


def _judged(claim: Claim) -> list[str]:
    if claim.experiment is None:
        return [claim.text, "", claim.model, "", "", "", "could not be tested here"]
    rows, metric = read(claim.experiment)["rows"], claim.metric
    model, rival = rows[claim.model], rows[claim.rival]
    seeds = [seed for seed in model["seeds"] if seed in rival["seeds"]]
    mine, theirs = (_score(row, metric, seeds) for row in (model, rival))
    gain, found = _sign(metric) * 100 * (mine / theirs - 1), _estimate(claim, seeds)
    has_users = all(metric in row.get("by_group", {}) for row in (model, rival))
    is_as_large = gain >= claim.size / 2 and abs(mine - theirs) >= claim.difference / 2
    if gain <= 0 or not is_as_large or (found and found.verdict(metric.partition(",")[0]) != "better"):
        verdict = "does not hold"
    else:
        verdict = "**holds**" + ", on one seed" * (len(seeds) == 1) if has_users else "not tested"
    shown = f"{gain:+z.2f}%"
    if found:
        low, high = sorted(_sign(metric) * 100 * bound / theirs for bound in found.interval(LEVEL))
        shown += f" ({low:+z.2f} to {high:+z.2f}{'' if has_users else ', seeds only'})"
    others = (read(_PEERS_FROM[claim.experiment])["rows"] if claim.experiment in _PEERS_FROM else {}) | rows
    return [
        claim.text,
        f"{EXPERIMENTS[claim.experiment].title}, {_name_of(metric)}",
        f"{_label(claim.model)} {mine:.4f}, {_label(claim.rival)} {theirs:.4f}",
        shown + ", one seed" * (len(seeds) == 1),
        *(_best(others, models, metric, seeds) for models in (_SIMPLE, _OUTSIDE)),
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


def _estimate(claim: Claim, seeds: list[int]) -> Estimate | None:
    """From as much as the two rows have kept."""
    results, metric = read(str(claim.experiment)), claim.metric
    rows = results["rows"][claim.model], results["rows"][claim.rival]
    paired = len(set(results["splits"].values())) > 1 or "negatives" in metric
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


def _best(rows: dict[str, Row], models: tuple[str, ...], metric: str, seeds: list[int]) -> str:
    scores = {
        label.split(", ")[0]: _score(row, metric, seeds)
        for label, row in rows.items()
        if label.split(", ")[0] in models and metric in row["means"]
    }
    best = max(scores, key=lambda model: _sign(metric) * scores[model], default=None)
    return "none was run" if best is None else f"{best} {scores[best]:.4f}"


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
    return [f"### {name}", about, _table(["Model", "Seeds", *map(_name_of, metrics)], cells)]


def _figure(row: Row, metric: str) -> str:
    scores = _by_seed(row, metric, row["seeds"])
    spread = f" ± {stdev(scores):.4f}" if len(scores) > 1 else ""
    return f"{row['means'][metric]:.4f}{spread}" if metric in row["means"] else ""


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
