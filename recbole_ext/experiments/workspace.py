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
from recbole_ext.plugin.patching import for_recbole_only
from recbole_ext.plugin.processes import gpus_for
from recbole_ext.training.run import Run

from recbole.utils import utils as recbole_utils

# Random streams and logging belong to the process, and a worker may have several threads.
_ONE_AT_A_TIME = Lock()


class Log(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = record.getMessage()
        except TypeError:
            # RaCT and DGCF call the logger as if it were `print`. That must not stop their run.
            message = " ".join(map(str, [record.msg, *(record.args or ())]))
        self.lines.append(f"{record.levelname} {message}")
        if record.levelno >= logging.WARNING and message not in self.warnings:
            self.warnings.append(message)


@contextmanager
def undisturbed() -> Iterator[None]:
    """Give the caller's random states and cuDNN flags back after the block. Every run sets them."""
    cudnn = torch.backends.cudnn
    states, flags = (random.getstate(), np.random.get_state()), (cudnn.benchmark, cudnn.deterministic)
    # Reading a GPU's state starts CUDA, which takes memory on each card, and fails if the driver is too old.
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    try:
        with torch.random.fork_rng(gpus, device_type="cuda"):
            yield
    finally:
        if not gpus:
            # The caller has drawn nothing on a GPU yet, so its seed is the whole state.
            torch.cuda.manual_seed_all(torch.initial_seed())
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
    if len(gpus := gpus_for(config, 1)) > 1:
        config["device"] = torch.device("cuda", gpus[worker % len(gpus)])
    # The run makes its card the current one, and the caller gets the former one back.
    with torch.cuda.device(config["device"]) if config["device"].type == "cuda" else nullcontext():
        yield Run.prepare(config)
