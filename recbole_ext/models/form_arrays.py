"""A rating model's tensors, as the arrays of a compiled form."""

from typing import Any

import numpy as np
from torch import Tensor

from recbole_ext.layers.rating_graph import USER
from recbole_ext.models.fields import Fields


def arrays_of(**tensors: Tensor) -> dict[str, Any]:
    """Copies, which no later change of the model reaches."""
    return {name: np.array(tensor.detach().numpy(), order="C", ndmin=1) for name, tensor in tensors.items()}


def user_fields(fields: Fields, table: Tensor) -> dict[str, Any]:
    """What the runtime's `of_fields` reads."""
    if not fields.has(USER):
        return {}
    matrix = fields.matrix(USER)
    used = np.unique(matrix.indices)
    return {"user_fields": matrix[:, used], "field_table": table.detach().numpy()[used]}
