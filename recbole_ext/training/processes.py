"""Starts the processes of one run."""

import os
import re
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from recbole_ext.common import errors
from recbole_ext.models.registry import OWN_MODELS
from recbole_ext.protocols.registry import OWN_PROTOCOLS
from recbole_ext.training.own_code import PackedClasses


def is_under_torchrun() -> bool:
    return torch.distributed.is_torchelastic_launched() and int(os.environ["WORLD_SIZE"]) > 1


def spawn(work: Callable[..., None], arguments: tuple[Any, ...], count: int) -> None:
    """Call `work(rank, *arguments)` in `count` new processes. Their errors of ours are raised here."""
    own = PackedClasses([*OWN_MODELS.values(), *OWN_PROTOCOLS.values()])
    started: Any = torch.multiprocessing.spawn(_start, (count, own, work, arguments), count, join=False)
    try:
        while not started.join():
            pass
    except ProcessRaisedException as error:
        if ours := re.search(r"^recbole_ext\.errors\.(\w+): (.*)", str(error), re.MULTILINE | re.DOTALL):
            raise getattr(errors, ours[1])(ours[2].strip()) from None
        raise
    except ProcessExitedException as error:
        raise errors.TrainingError(f"The run stopped, because {error}. Was memory short?") from None
    finally:
        # After Ctrl-C, a process may be waiting for one that has gone.
        for process in started.processes:
            process.join(2)
            process.kill()


def _start(
    rank: int, count: int, own: PackedClasses, work: Callable[..., None], arguments: tuple[Any, ...]
) -> None:
    """A new process finds this function by its module, and so imports the plugin before RecBole."""
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, torch.get_num_threads() // count))
    own.register()
    try:
        work(rank, *arguments)
    except KeyboardInterrupt as interrupt:
        # The parent is interrupted too, but knows of no checkpoint.
        if rank == 0:
            print(*getattr(interrupt, "__notes__", []), file=sys.stderr)
        raise
