"""Compares Blend with its rivals on real logs, through `compare`, and writes results/logs.json."""

import json
from contextlib import chdir
from pathlib import Path
from typing import Any

from benchmarks.accuracy import results_page
from benchmarks.accuracy.defaults import processor
from benchmarks.accuracy.log_contests import FILE, LOGS, METRIC, Log, read
from benchmarks.common import parser_with_data, stage
from benchmarks.pipeline import prepare
from recbole_ext import compare
from recbole_ext.common.files import write_text
from recbole_ext.experiments.significance import seen_from

_RANKED: dict[str, Any] = {"metrics": ["NDCG"], "valid_metric": "NDCG@10"}
_EASE_WEIGHTS = (30, 300, 3000)


def ease_weight(log: Log) -> int:
    """The best on the validation period before the first cut."""

    def score(weight: int) -> float:
        run = prepare("EASE", reg_weight=weight, **_RANKED, **log.settings)
        run.trainer.only_validates = True
        return run.fit(verbose=False)[0]

    return max(_EASE_WEIGHTS, key=score)


def measure(name: str, labels: list[str], earlier: dict[str, Any]) -> dict[str, Any]:
    log = LOGS[name]
    models = {
        label: spec
        for label, spec in log.models.items()
        if label in (*labels, *earlier.get("rows", ()), "Blend")
    }
    facts: dict[str, Any] = {"processor": processor()}
    if "EASE" in models:
        facts["ease_weight"] = earlier.get("ease_weight") or ease_weight(log)
        models["EASE"] = f"EASE:reg_weight={facts['ease_weight']}"
    found = compare(models, seeds=1, out=name, **_RANKED, **log.settings)
    if found.failures:
        raise SystemExit(found.failures)
    rows = {row["model"]: {"all": row[METRIC]} for row in found.summary.to_dict("records")}
    for table, kind in ((found.by_repeat, "target"), (found.by_novelty, "novelty"), (found.by_fold, "fold")):
        for row in table.to_dict("records"):
            rows[row["model"]][f"cut {row[kind]}" if kind == "fold" else row[kind]] = round(row["score"], 4)
    tests = seen_from("Blend", found.differences).query("model == 'Blend'")
    for test in tests.to_dict("records"):
        rows[test["against"]]["lead"] = [round(test[key], 4) for key in ("difference", "low", "high")] + [
            test["verdict"]
        ]
    print(name, json.dumps(rows), flush=True)
    return facts | {"rows": rows}


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("work", type=Path, help="folder for the runs, which a later call takes up again")
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--rows", nargs="+", help="the rivals' labels; default: all")
    options = parser.parse_args()
    for name in options.logs:
        stage(options.data, LOGS[name].settings["dataset"], options.work)
        with chdir(options.work):
            found = measure(name, options.rows or list(LOGS[name].models), read().get(name, {}))
        write_text(FILE, json.dumps(read() | {name: found}, indent=1) + "\n")
    results_page.write()
