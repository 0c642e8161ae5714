"""One model's training, with its log kept off the terminal."""

import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import numpy as np
import torch

from recbole_ext.experiments.entries import Entry
from recbole_ext.patching import for_recbole_only
from recbole_ext.plugin.processes import gpus_for
from recbole_ext.training.run import Run

from recbole.config import Config
from recbole.utils import utils as recbole_utils

# Random streams and logging belong to the process, and a worker may have several threads.
_ONE_AT_A_TIME = Lock()


class Log(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(f"{record.levelname} {record.getMessage()}")
        if record.levelno >= logging.WARNING and record.getMessage() not in self.warnings:
            self.warnings.append(record.getMessage())


@contextmanager
def undisturbed() -> Iterator[None]:
    """Give the caller's random states and cuDNN flags back after the block. Every run sets them."""
    cudnn = torch.backends.cudnn
    states, flags = (random.getstate(), np.random.get_state()), (cudnn.benchmark, cudnn.deterministic)
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        cudnn.benchmark, cudnn.deterministic = flags


@contextmanager
def workspace() -> Iterator[tuple[Path, Log]]:
    """A folder for all that a run writes, which is gone afterwards."""
    root, log = logging.getLogger(), Log()
    with (
        _ONE_AT_A_TIME,
        TemporaryDirectory(prefix="recbole-ext-") as folder,
        for_recbole_only(
            recbole_utils, "SummaryWriter", lambda writer, _: writer(Path(folder, "tensorboard"))
        ),
    ):
        before = root.handlers[:], root.level
        root.handlers[:] = [log]
        root.setLevel(logging.INFO)
        try:
            yield Path(folder), log
        finally:
            root.handlers[:] = before[0]
            root.setLevel(before[1])


@contextmanager
def prepared(entry: Entry, folder: Path, results: Path | None, worker: int = 0) -> Iterator[Run]:
    """The workers of one machine are numbered, and take the visible GPUs in turn."""
    config = entry.config()
    config["checkpoint_dir"], config["results_dir"] = str(folder), results and str(results)
    config["device"] = device = device_for(config, worker)
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        run = Run.prepare(config)
        # Its thread would go on writing into the folder.
        with run.trainer.tensorboard:
            yield run


def device_for(config: Config, worker: int) -> torch.device:
    gpus = gpus_for(config, 1)
    return torch.device("cuda", gpus[worker % len(gpus)]) if len(gpus) > 1 else config["device"]
