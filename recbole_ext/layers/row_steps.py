"""Steps that cost as much as the rows that a batch uses, however large the embedding table."""

from typing import Any

import torch
from torch import Tensor, nn

# Below this, stepping a whole table costs less than the rest of a step.
FEWEST_ROWS = 20_000


def step_by_rows(model: nn.Module, optimizer: Any) -> None:
    """Take the large tables out of Adam's own step.

    Adam's momentum spreads a gradient over the steps that follow, which would touch every row. Here a row
    takes the whole of it at once. Its second moment decays as Adam's does.
    """
    tables = [part for part in model.modules() if isinstance(part, nn.Embedding | nn.EmbeddingBag)]
    large = [table for table in tables if table.num_embeddings >= FEWEST_ROWS]
    if not large:
        return
    optimizer.row_gradients = {}

    def set_aside(*_: object) -> None:
        for weight in (table.weight for table in large):
            if weight.grad is not None and weight.grad.is_sparse:
                optimizer.row_gradients[weight], weight.grad = weight.grad.coalesce(), None

    def step(*_: object) -> None:
        while optimizer.row_gradients:
            weight, gradient = optimizer.row_gradients.popitem()
            _step(weight.data, gradient, optimizer.state[weight], optimizer.param_groups[0])

    for table in large:
        table.sparse = True
    optimizer.register_step_pre_hook(set_aside)
    optimizer.register_step_post_hook(step)


def rows_to_be_stepped(optimizer: Any) -> dict[Tensor, Tensor]:
    """For a hook before the step: the rows of each table that is stepped by rows."""
    gradients = getattr(optimizer, "row_gradients", {})
    return {weight: gradient.indices()[0] for weight, gradient in gradients.items()}


def _step(weight: Tensor, gradient: Tensor, state: dict[str, Tensor], settings: dict[str, Any]) -> None:
    if not state:
        state["step"] = weight.new_zeros(())
        state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(weight), torch.zeros_like(weight)
    if "last_step" not in state:
        state["last_step"] = state["step"].expand(len(weight), 1).clone()
    rows, values, decay = gradient.indices()[0], gradient.values(), settings["betas"][1]
    state["step"] += 1
    kept = decay ** (state["step"] - state["last_step"][rows])
    squares = state["exp_avg_sq"][rows].mul_(kept).addcmul_(values, values, value=1 - decay)
    state["exp_avg_sq"][rows], state["last_step"][rows] = squares, state["step"]
    spread = squares.div_(1 - decay ** state["step"]).sqrt_().add_(settings["eps"])
    weight.index_add_(0, rows, values / spread, alpha=-settings["lr"])
