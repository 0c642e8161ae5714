"""Times the loading and the first epochs of one model into figures.json. Takes its settings as JSON."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

from benchmarks.pipeline import prepare

from recbole.trainer import Trainer

_SECONDS_A_PASS, _FEWEST_STEPS = 15, 3
_whole_pass = Trainer._train_epoch
left_out_seconds: list[float] = []


def some_of(batches: Any) -> Iterator[Any]:
    """A long pass is cut short, and the rest of it is reckoned from its steps after the first."""
    start = perf_counter()
    for done, batch in enumerate(batches):
        if done == 1:
            start = perf_counter()
        if done > _FEWEST_STEPS and (spent := perf_counter() - start) > _SECONDS_A_PASS:
            left_out_seconds.append(spent / (done - 1) * (len(batches) - done))
            return
        yield batch


Trainer._train_epoch = lambda trainer, batches, *args: _whole_pass(trainer, some_of(batches), *args)
settings, start = json.loads(sys.argv[1]), perf_counter()
run = prepare(**settings)
seconds = {"Loading": perf_counter() - start}
for epoch in range(settings["epochs"]):
    start, before = perf_counter(), sum(left_out_seconds)
    run.trainer._train_epoch(run.train, epoch)
    seconds[("First epoch", "Second epoch")[epoch]] = perf_counter() - start + sum(left_out_seconds) - before
Path("figures.json").write_text(json.dumps(seconds))
