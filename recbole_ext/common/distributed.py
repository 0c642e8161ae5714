"""Work that the processes of one run share. Outside `synchronised`, each function acts for one process."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

T = TypeVar("T")

# Set in the config of a run whose processes the plugin keeps in step.
IN_STEP = "in_step"

_is_synchronised = ContextVar("is_synchronised", default=False)


def is_distributed(config: Any) -> bool:
    """False again for the config of a checkpoint that one process has opened."""
    return bool(getattr(config, IN_STEP, False)) and distributed.is_initialized()


def is_main_process(config: Any) -> bool:
    return distributed.get_rank() == 0 if is_distributed(config) else config["local_rank"] == 0


@contextmanager
def synchronised(config: Any) -> Iterator[None]:
    """Inside the block, all processes must make the same calls of this module."""
    token = _is_synchronised.set(is_distributed(config))
    try:
        yield
    finally:
        _is_synchronised.reset(token)


def rank_and_size() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    return (distributed.get_rank(), distributed.get_world_size()) if _is_synchronised.get() else (0, 1)


def all_reduce(values: Tensor) -> Tensor:
    """The sum over the processes, with no gradient."""
    values = values.detach()
    if _is_synchronised.get():
        distributed.all_reduce(values := values.clone())
    return values


def global_mean(means: Tensor, count: int) -> Tensor:
    """The means over all processes' rows, with the gradient of this one's `count` rows."""
    if not _is_synchronised.get():
        return means
    sums = all_reduce(torch.cat([means * count, means.new_tensor([count])]))
    return sums[:-1] / sums[-1] + (means - means.detach())


def broadcast(value: T) -> T:
    """The first process's value."""
    box = [value]
    if _is_synchronised.get():
        distributed.broadcast_object_list(box)
    return box[0]


def all_gather(value: T) -> list[T]:
    values = [value] * rank_and_size()[1]
    if _is_synchronised.get():
        distributed.all_gather_object(values, value)
    return values


def map_chunks(compute: Callable[[Tensor], Tensor], chunks: Sequence[Tensor]) -> Tensor:
    """`compute` of every chunk. The processes take turns, and all get the whole."""
    rank, count = rank_and_size()
    if count == 1:
        return torch.cat([compute(chunk) for chunk in chunks])
    shares = all_gather([compute(chunk).cpu() for chunk in chunks[rank::count]])
    return torch.cat([shares[number % count][number // count] for number in range(len(chunks))]).to(
        chunks[0].device
    )
