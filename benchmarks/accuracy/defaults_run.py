"""Trains and tests one model or peer, into figures.json. Takes its settings as JSON."""

import json
import sys
from pathlib import Path
from runpy import run_path
from typing import Any
from zlib import crc32

import pandas as pd
import torch

from benchmarks.accuracy import peers
from benchmarks.common import FOLDER
from benchmarks.pipeline import export_split, prepare
from recbole_ext import register_model
from recbole_ext.data.datasets.fingerprint import split_fingerprint
from recbole_ext.ranking.mix import Mix
from recbole_ext.training import user_scores
from recbole_ext.training.run import Run

Groups = dict[str, list[float]]
# The split's fingerprint, the scores, and their values for groups of users.
Figures = tuple[str, dict[str, float], Groups]

# The test takes these for its users. They are random groups, so that the result files stay small.
GROUPS = 40
_SAMPLED = "ndcg@10, 100 negatives"
_FEW_RATINGS = 5
_KEPT = ("rmse", "mae", "ndcg@10")


def grid_for(settings: dict[str, Any]) -> list[dict[str, Any]]:
    """Each is tried, and the best on the validation rows is tested."""
    if settings["model"] != "EASE":
        return [{}]
    # On Beauty each inverts a matrix of 12,000 items.
    weights = (
        (30, 200, 1000) if settings["dataset"] == "amazon-beauty" else (30, 100, 200, 400, 1000, 3000, 10_000)
    )
    return [{"reg_weight": weight} for weight in weights]


def fitted(settings: dict[str, Any]) -> Run:
    if settings["model"] == "FadingMean":
        register_model(run_path(str(FOLDER.parent / "examples/window_model.py"))["FadingMean"])
    run = prepare(**settings)
    run.fit(verbose=False)
    return run


def tested(run: Run, **options: Any) -> tuple[dict[str, float], Groups]:
    """The test scores, and each one's values for groups of users."""
    scores = {metric: score for metric, score in (run.evaluate(**options) or {}).items() if metric in _KEPT}
    tables = run.scored.with_ids()
    return scores, {
        metric: by_group(tables[f"{user_scores.table_for(metric)}.tsv"], metric) for metric in scores
    }


def by_group(table: pd.DataFrame, metric: str) -> list[float]:
    of_users = user_scores.totals(table, metric)
    group = of_users.index.map(lambda user: crc32(user.encode()) % GROUPS)
    of_groups = of_users.groupby(group).sum().reindex(range(GROUPS), fill_value=0)
    return user_scores.contributions([of_groups], metric)[0].round(5).tolist()


def of_peer(settings: dict[str, Any]) -> list[Figures]:
    split, table = export_split(settings, Path()), peers.predictions(settings["model"])
    scores = {
        metric: user_scores.score(user_scores.totals(table, metric), metric) for metric in ("rmse", "mae")
    }
    return [(split, scores, {metric: by_group(table, metric) for metric in scores})]


def of_model(settings: dict[str, Any]) -> list[Figures]:
    """A blended network trains as it would alone, so its figures without the blend follow."""
    runs = (fitted(settings | tried) for tried in grid_for(settings))
    run = max(runs, key=lambda run: (run.valid_result or {}).get("ndcg@10", 0))
    sampled = None
    if settings["protocol"] == "next-item":
        sampled = prepare(**settings | {"protocol": "next-item-100"})
    figures = [of_run(run, sampled, model_file=run.trainer.saved_model_file)]
    if run.label.endswith("+Blend"):
        for each in filter(None, (run, sampled)):
            each.trainer.model.added_blend = Mix()
        figures.append(of_run(run, sampled, load_best_model=False))
    return figures


def of_run(run: Run, sampled: Run | None, **options: Any) -> Figures:
    scores, groups = tested(run, **options)
    model, protocol = run.trainer.model, run.config["protocol"]
    is_blended = hasattr(model, "added_blend") and model.added_blend.is_solved
    if is_blended and run.test_alone:
        scores["ndcg@10, without the blend"] = run.test_alone["ndcg@10"]
    if sampled:
        again = tested(sampled, **options)
        scores[_SAMPLED], groups[_SAMPLED] = again[0]["ndcg@10"], again[1]["ndcg@10"]
        if getattr(model, "reads_request_time", False):
            scores["ndcg@10, with no request time"] = with_no_request_time(run)
    elif protocol == "cold-user" and "rmse" in scores:
        scores["rmse, few ratings"] = of_users_with_few_ratings(run)
    elif run.config["model"] == "AM_LST" and not is_blended:
        scores |= of_branches(run)
    return split_fingerprint(run.parts), scores, groups


@torch.no_grad()
def of_users_with_few_ratings(run: Run) -> float:
    model, part = run.trainer.model, run.test.dataset
    errors = part.scale.clip(model.predict(part[:].to(model.device)).cpu()) - part[:]["rating"]
    has_few = part.source_users.bincount(minlength=part.user_num)[part[:]["user_id"]] <= _FEW_RATINGS
    return errors[has_few].square().mean().sqrt().item()


def with_no_request_time(run: Run) -> float:
    """The same checkpoint and test rows, asked as a served list is."""
    run.trainer.model.reads_request_time = False
    score = run.trainer.evaluate(run.test, load_best_model=False)["ndcg@10"]
    run.trainer.model.reads_request_time = True
    return score


def of_branches(run: Run) -> dict[str, float]:
    """Each branch's ratings and rankings, from the same checkpoint."""
    scores: dict[str, float] = {}
    for number, name in enumerate(("long term", "short term")):
        for fusion in run.trainer.model.fusions:
            fusion.forward = lambda both, context, number=number: both[number]
        alone = run.trainer.evaluate(run.test, load_best_model=False)
        scores |= {f"{metric}, {name} alone": alone[metric] for metric in ("rmse", "ndcg@10")}
    return scores


if __name__ == "__main__":
    settings = json.loads(sys.argv[1])
    figures = (of_peer if settings["model"] in peers.PEERS else of_model)(settings)
    Path("figures.json").write_text(json.dumps(figures))
