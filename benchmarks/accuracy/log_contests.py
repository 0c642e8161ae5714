"""The comparisons on real logs, and their tables for the results page."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import as_table

FILE, METRIC = Path(__file__).parent / "results/logs.json", "ndcg@10"
_PARTS = ("all", "repeat", "first time", "new items", "new users", "cut 1", "cut 2", "cut 3")
_GRU4REC = (
    "GRU4Rec:learning_rate=0.005:loss_type=auto:averaging_epochs=1:train_batch_size=auto:stopping_step=2"
)
_ITFR = "ITFR:blend=True:MAX_ITEM_LIST_LENGTH=50:stopping_step=2"


class Log(NamedTuple):
    """`compare` adds Pop, RecentPop and BuyAgain to the `models`, which go by their labels."""

    title: str
    settings: dict[str, Any]
    models: dict[str, str]


def _rolling(title: str, dataset: str, targets: str = "period") -> Log:
    rivals = {"EASE": "EASE", "FadedRidge": "FadedRidge", "GRU4Rec": _GRU4REC, "ITFR+Blend": _ITFR}
    settings = {"dataset": dataset, "protocol": "rolling", "targets": targets}
    return Log(f"{title}, `rolling` with `{targets}`", settings, {"Blend": "Blend", **rivals})


def _fresh(title: str, dataset: str, cut: int, exclude_seen: bool) -> Log:
    settings = {"dataset": dataset, "protocol": "by-date", "valid_from": cut, "test_from": cut}
    return Log(f"{title}, the last tenth", settings | {"exclude_seen": exclude_seen}, {"Blend": "Blend"})


def _kinds(targets: str) -> Log:
    settings = {
        "dataset": "deskdrop",
        "protocol": "rolling",
        "targets": targets,
        "target_events": "like,bookmark",
    }
    weights = {"Equal weights": "{'view': 1}", "No views": "{'view': 0}"}
    models = {"Blend": "Blend"} | {label: f"Blend:event_weights={each}" for label, each in weights.items()}
    return Log(f"Deskdrop's likes and bookmarks, `rolling` with `{targets}`", settings, models)


LOGS = {
    "fresh-online-retail": _fresh("Online Retail", "online-retail", 1321800180, False),
    "fresh-ml-1m": _fresh("ML-1M", "ml-1m", 978133414, True),
    "online-retail": _rolling("Online Retail", "online-retail"),
    "beauty": _rolling("Beauty", "amazon-beauty"),
    "ml-1m": _rolling("ML-1M", "ml-1m"),
    "deskdrop": _rolling("Deskdrop", "deskdrop", "each-event"),
    "yoochoose": _rolling("Yoochoose", "yoochoose", "each-event"),
    "kinds": _kinds("each-event"),
}


def read() -> dict[str, Any]:
    return json.loads(FILE.read_text()) if FILE.exists() else {}


def tables() -> str:
    found = read()
    return "\n\n".join(_table(log, found[name]) for name, log in LOGS.items() if name in found)


def _table(log: Log, found: dict[str, Any]) -> str:
    rows = dict(sorted(found["rows"].items(), key=lambda row: -row[1]["all"]))
    parts = [part for part in _PARTS if part in rows["Blend"]]
    cells = [
        [label, *(f"{row[part]:.4f}" for part in parts), _lead(*row["lead"]) if "lead" in row else ""]
        for label, row in rows.items()
    ]
    missing = [label for label in log.models if label not in rows]
    about = f"**{log.title}.** Processor: {found['processor']}."
    about += f" Not run: {', '.join(missing)}." if missing else ""
    return f"{about}\n\n{as_table(['Model', *map(str.capitalize, parts), 'Lead of Blend'], cells)}"


def _lead(difference: float, low: float, high: float, verdict: str) -> str:
    words = {"better": "**ahead**", "worse": "**behind**"}.get(verdict, verdict)
    return f"{difference:+.4f} ({low:+.4f} to {high:+.4f}), {words}"
