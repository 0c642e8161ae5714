"""Times one model's training into epoch.json. Takes its settings as JSON."""

import json
import sys
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import Any

from benchmarks.pipeline import prepare


def time_epoch(steps: int | None = None, **settings: Any) -> dict[str, float]:
    """A whole epoch, or one extrapolated from `steps` batches."""
    run = prepare(**{"protocol": "next-item", **settings})
    trainer, train = run.trainer, run.train
    batches = train
    if steps:
        warm_up, *batches = islice(train, steps + 1)
        trainer._train_epoch([warm_up], 0)
    start = perf_counter()
    trainer._train_epoch(batches, 0)
    seconds = (perf_counter() - start) * len(train) / (steps or len(train))
    return {"seconds": seconds, "targets": len(train.dataset)}


Path("epoch.json").write_text(json.dumps(time_epoch(**json.loads(sys.argv[1]))))
