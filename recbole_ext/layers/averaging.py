"""A moving average of a network's weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import expm1

import torch
from torch import Tensor


@contextmanager
def averaged(
    parameters: Sequence[Tensor], live: list[Tensor], optimizer: torch.optim.Optimizer, span: float
) -> Iterator[None]:
    """Train the `live` weights inside the block. Outside it, `parameters` hold their moving average.

    So prediction and checkpoints see the average without knowing of it. `live` starts as an empty list.
    The average reaches back about `span` steps. A span of 0 switches it off.
    """
    if not span:
        yield
        return
    rate = -expm1(-1 / span)
    average = [parameter.detach().clone() for parameter in parameters]

    def follow(*_: object) -> None:
        for mean, parameter in zip(average, parameters, strict=True):
            mean.lerp_(parameter.detach(), rate)

    _assign(parameters, live or average)
    with optimizer.register_step_post_hook(follow):
        yield
    live[:] = [parameter.detach().clone() for parameter in parameters]
    _assign(parameters, average)


@torch.no_grad()
def _assign(parameters: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for parameter, value in zip(parameters, values, strict=True):
        parameter.copy_(value)
