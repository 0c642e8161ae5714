"""A paper's parameter studies, and our readings of its gaps. Only validation scores are reported."""

from dataclasses import replace
from typing import Any

import pandas as pd

from recbole_ext.experiments.papers.paper import Paper, Sweep
from recbole_ext.experiments.plan import Row

Point = tuple[Sweep, Any, Row]


def points_of(paper: Paper, rows: list[Row], seed: int) -> list[Point]:
    """A row for each value of each study. One that equals its model's shares that model's run."""
    points = []
    for study in paper.studies:
        for row in (row for row in rows if row.label == study.of and not row.error):
            for value in study.values:
                entry = row.entry.with_settings(
                    **study.settings, **dict.fromkeys([study.setting, *study.tied], value)
                )
                entry = replace(entry, label=f"{row.label} ({study.setting}={value})")
                points.append((study, value, Row(row.dataset, entry, seeds=[seed])))
    return points


def table_of(points: list[Point], rows: list[Row], metrics: list[str]) -> pd.DataFrame:
    """A point that failed, as a large one may for lack of memory, has no score."""
    used = {(row.dataset, row.label): row.runs[0].folder for row in rows if row.runs}
    found = []
    for study, value, row in points:
        results = {} if row.error else row.runs[0].results
        about = row.dataset, study.of, study.setting, study.section, str(value)
        is_used = bool(row.runs) and row.runs[0].folder == used.get((row.dataset, study.of))
        for metric in metrics:
            score = (results.get("valid") or {}).get(metric)
            found.append((*about, is_used, metric, score, results.get("best_epoch")))
    of_a_point = ["dataset", "model", "setting", "section", "value"]
    columns = [*of_a_point, "is_used", "metric", "valid_score", "best_epoch"]
    return pd.DataFrame(found, columns=columns).astype({"valid_score": float, "best_epoch": "Int64"})
