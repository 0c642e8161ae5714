"""Gradient steps on several processes. All draw the same batches, and each computes a share of every one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from recbole_ext.common import distributed
from recbole_ext.models.base import Model

from recbole.data.interaction import Interaction

_NONE, _DENSE, _SPARSE = range(3)


def shared(loss_of: Callable[[Interaction], Any], model: Any) -> Callable[[Interaction], Tensor]:
    """A loss that has the value and the gradient of the whole batch, on every process."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    weight_of, share_of = getattr(model, "weight_of", len), getattr(model, "share_of", Model.share_of)

    def loss(batch: Interaction) -> Tensor:
        own, device = share_of(batch, *distributed.rank_and_size()), parameters[0].device
        weight = torch.tensor(float(weight_of(own)), device=device)
        weight, value = weight / distributed.all_reduce(weight), torch.zeros((), device=device)
        gradients: Any = [None] * len(parameters)
        # Dropout must differ between the shares, while the stream that draws the batches stays in step.
        seed = int(torch.randint(2**31, ())) + distributed.rank_and_size()[0]
        if len(own):
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                torch.manual_seed(seed)
                losses = loss_of(own)
            value = weight * (sum(losses) if isinstance(losses, tuple) else losses)
            if value.requires_grad:
                gradients = torch.autograd.grad(value, parameters, allow_unused=True)
        value = distributed.all_reduce(value)
        return _WithGradients.apply(value, _summed(gradients, parameters), *parameters)

    return loss


def _summed(gradients: list[Tensor | None], parameters: list[Tensor]) -> list[Tensor | None]:
    """A parameter that no process used keeps no gradient, or Adam would move it."""
    own = [_NONE if gradient is None else _SPARSE if gradient.is_sparse else _DENSE for gradient in gradients]
    kinds = torch.tensor(own, device=parameters[0].device)
    torch.distributed.all_reduce(kinds, torch.distributed.ReduceOp.MAX)
    sums: list[Tensor | None] = [None] * len(parameters)
    if dense := (kinds == _DENSE).nonzero().squeeze(1).tolist():
        parts = [torch.zeros_like(parameters[n]) if (mine := gradients[n]) is None else mine for n in dense]
        flat = distributed.all_reduce(torch.cat([part.flatten() for part in parts]))
        for number, part in zip(dense, flat.split([part.numel() for part in parts]), strict=True):
            sums[number] = part.view_as(parameters[number])
    for number in (kinds == _SPARSE).nonzero().squeeze(1).tolist():
        mine = gradients[number]
        shares = distributed.all_gather(None if mine is None else mine.coalesce().cpu())
        first, *others = (share for share in shares if share is not None)
        sums[number] = sum(others, first).to(parameters[number].device)
    return sums


class _WithGradients(torch.autograd.Function):
    """Hands the summed gradients to RecBole's own `backward`, clipping and step."""

    @staticmethod
    def forward(context: Any, value: Tensor, gradients: list[Tensor | None], *parameters: Tensor) -> Tensor:
        context.gradients = gradients
        return value.clone()

    @staticmethod
    def backward(context: Any, *scale: Tensor) -> tuple[Tensor | None, ...]:
        scaled = (None if gradient is None else gradient * scale[0] for gradient in context.gradients)
        return None, None, *scaled
