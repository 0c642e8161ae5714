"""Work that draws random numbers, and that the caller's stream should not feel."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

import torch

# Two threads at once would give back each other's state. PyTorch's exporter also takes one at a time.
_ONE_AT_A_TIME = RLock()


@contextmanager
def own_random_state() -> Iterator[None]:
    with _ONE_AT_A_TIME, torch.random.fork_rng(devices=[]):
        yield
