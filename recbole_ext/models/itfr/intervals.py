"""Times [window, position] to interval numbers [window, query, key] from 0 to `limit`, and to waits."""

from math import log

import torch
from torch import Tensor
from torch.nn.functional import pad

# An unknown wait, and waits of up to 2**31 seconds.
WAITS = 33


def _gaps(times: Tensor) -> Tensor:
    return (times.unsqueeze(2) - times.unsqueeze(1)).abs_()


def _least_so_far(values: Tensor) -> Tensor:
    if not torch.jit.is_tracing():
        return values.cummin(dim=1).values
    # ONNX has no running minimum.
    places = torch.arange(values.shape[1])
    return values.unsqueeze(1).where(places <= places.unsqueeze(1), torch.inf).amin(dim=2)


def _log2(values: Tensor) -> Tensor:
    # ONNX has only the natural logarithm. In 32 bits, that would put some powers of two in the step below.
    return (values.double().log() / log(2)).float() if torch.jit.is_tracing() else values.log2_()


def personal_intervals(times: Tensor, limit: int) -> Tensor:
    """floor(|t_i - t_j| / s_i), where s_i is the smallest non-zero gap up to position i.

    A later gap would tell a position something about its target.
    """
    steps = pad((times[:, 1:] - times[:, :-1]).abs(), (1, 0))
    smallest = _least_so_far(steps.masked_fill(steps == 0, torch.inf))
    return _gaps(times).div_(smallest.unsqueeze(2)).clamp_(max=limit).long()


def log_intervals(times: Tensor, seconds_per_tick: float, limit: int) -> Tensor:
    """floor(log2(1 + |t_i - t_j|)), in seconds."""
    seconds = _gaps(times).mul_(seconds_per_tick).float()
    return _log2(seconds.add_(1)).clamp_(max=limit).long()


def request_waits(times: Tensor, requests: Tensor, seconds_per_tick: float) -> Tensor:
    """1 + floor(log2(1 + the seconds from each event to its request)), or 0 where the request is NaN."""
    seconds = (requests - times).abs_().mul_(seconds_per_tick).float()
    return seconds.add_(1).log2_().add_(1).clamp_(max=WAITS - 1).nan_to_num_(0).long()
