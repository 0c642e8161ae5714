"""Prepared runs, for benchmarks that steer the training themselves."""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd

from recbole_ext.config.given import config_for
from recbole_ext.data.datasets.fingerprint import split_fingerprint
from recbole_ext.training.run import Run

from recbole.data import create_dataset

_COLUMNS = {"user_id": "user", "item_id": "item", "rating": "rating", "timestamp": "time"}


def prepare(model: str, dataset: str, **settings: Any) -> Run:
    return Run.prepare(config_for({"model": model, "dataset": dataset, "show_progress": False, **settings}))


def export_split(settings: dict[str, Any], work: Path) -> str:
    """Write the three parts for the peers, and return the split's fingerprint."""
    config = config_for({**settings, "model": "Bias", "data_path": str(work / "dataset")})
    parts = create_dataset(config).build()
    tables = [
        pd.DataFrame(
            {name: part.inter_feat[field] for field, name in _COLUMNS.items() if field in part.inter_feat}
        )
        for part in parts
    ]
    if (source := getattr(parts[0], "source", None)) is not None:
        # A peer gets both domains as one, without times.
        items, ratings = parts[0].item_num + source.inter_feat["item_id"], source.inter_feat["rating"]
        tables[0] = pd.concat(
            [tables[0], pd.DataFrame({"user": parts[0].source_users, "item": items, "rating": ratings})]
        )
        tables = [table[["user", "item", "rating"]] for table in tables]
    tables[2] = tables[2].assign(user_id=parts[2].id2token("user_id", tables[2]["user"].to_numpy()))
    for name, table in zip(("train", "valid", "test"), tables, strict=True):
        table.to_csv(work / f"{name}.csv", index=False)
    return split_fingerprint(parts)


def progress(dataset: str, steps: int | None = None, **settings: Any) -> Iterator[tuple[float, float]]:
    """Seconds with loading but without validation, and the score after each epoch or each `steps` batches."""
    start = perf_counter()
    run = prepare(dataset=dataset, protocol="next-item", **settings)
    trainer, train, valid = run.trainer, run.train, run.valid
    seconds = perf_counter() - start
    batches = (batch for _ in count() for batch in train)
    for number in count():
        start = perf_counter()
        trainer._train_epoch(islice(batches, steps) if steps else train, number)
        seconds += perf_counter() - start
        yield seconds, trainer.evaluate(valid, load_best_model=False)["ndcg@10"]
