"""Lets PyTorch's idle threads spin while the cores are free, and sleep while other programs want them.

Using fewer threads would do too, but it changes the order of sums, and so the scores of a seeded run.
"""

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Event, Thread
from time import monotonic

import torch

from recbole_ext.common.spinning import SHORT_SPIN

_SECONDS_BETWEEN_LOOKS = 0.25
# Seconds that the threads wait for a core, in each second. Between the two, nothing changes.
_CROWDED, _FREE = 0.25, 0.1
_SCHEDULER_FIGURES = Path("/proc/self/schedstat")


@contextmanager
def yielding_to_others(may_round_otherwise: bool) -> Iterator[None]:
    """It does nothing if the user has chosen how threads wait, or if they are not GNU OpenMP's on Linux."""
    is_ours = all(os.environ.get(name) == value for name, value in SHORT_SPIN.items())
    with ExitStack() as stack:
        if is_ours and torch.get_num_threads() > 1 and _SCHEDULER_FIGURES.exists():
            if hasattr(_library(), "GOMP_parallel"):
                stack.enter_context(_in_a_thread(_watch))
            if may_round_otherwise and hasattr(_library(), "mkl_serv_set_num_stripes"):
                stack.enter_context(_products_in_stripes())
        yield


@cache
def _library() -> ctypes.CDLL:
    """PyTorch's, through which its copies of OpenMP and MKL are found."""
    return ctypes.CDLL(torch._C.__file__)


@contextmanager
def _in_a_thread(work: Callable[[Event], None]) -> Iterator[None]:
    """`work` is given an event, which is set when the block ends."""
    done = Event()
    thread = Thread(target=work, args=(done,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _watch(done: Event) -> None:
    with ExitStack() as sleeping:
        is_asleep = False
        for share in _waiting_shares(done):
            if share > _CROWDED and not is_asleep:
                sleeping.enter_context(_in_a_thread(_hold_an_idle_team))
                is_asleep = True
            elif share < _FREE:
                sleeping.close()
                is_asleep = False


def _waiting_shares(done: Event) -> Iterator[float]:
    """At each look, the seconds that the threads have waited for a core, for each second since the last."""
    then, before = monotonic(), _seconds_waited()
    while not done.wait(_SECONDS_BETWEEN_LOOKS):
        now, waited = monotonic(), _seconds_waited()
        yield sum(waited[thread] - before[thread] for thread in waited.keys() & before.keys()) / (now - then)
        then, before = now, waited


def _seconds_waited() -> dict[str, float]:
    waited = {}
    for thread in os.listdir("/proc/self/task"):
        # It may have ended meanwhile.
        with suppress(OSError):
            waited[thread] = int(Path("/proc/self/task", thread, "schedstat").read_bytes().split()[1]) / 1e9
    return waited


def _hold_an_idle_team(done: Event) -> None:
    """GNU OpenMP reads its settings only once. But it does not spin while it has more threads than cores."""
    _library().GOMP_parallel(_library().omp_get_thread_num, None, len(os.sched_getaffinity(0)) + 1, 0)
    done.wait()


@contextmanager
def _products_in_stripes() -> Iterator[None]:
    """Where MKL's threads share one sum, they wait for each other in a spin of MKL's own, whatever is set.

    In one stripe each thread has its own part of the result. This holds on free cores too, so that the
    rounding does not depend on the load.
    """
    # With 0, MKL chooses.
    before = max(_library().mkl_serv_get_num_stripes(), 0)
    _library().mkl_serv_set_num_stripes(before or 1)
    try:
        yield
    finally:
        _library().mkl_serv_set_num_stripes(before)
