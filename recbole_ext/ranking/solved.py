"""Arrays that are solved once, and then travel with a model's weights."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import nn

_PARTS = ("data", "indices", "indptr")


class Solved(nn.Module):
    """`arrays` stay on the CPU wherever the model is. They are empty until they are solved or loaded."""

    def __init__(self) -> None:
        super().__init__()
        self.arrays: dict[str, Any] = {}

    @property
    def is_solved(self) -> bool:
        return bool(self.arrays)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, array in self.arrays.items():
            if sparse.issparse(array):
                destination |= {
                    f"{prefix}{name}/{part}": torch.from_numpy(getattr(array, part)) for part in _PARTS
                }
                destination[f"{prefix}{name}/shape"] = torch.tensor(array.shape)
            else:
                destination[prefix + name] = torch.from_numpy(np.asarray(array))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *_: Any) -> None:
        own = {
            key.removeprefix(prefix): state[key].cpu().numpy().copy()
            for key in state
            if key.startswith(prefix) and key.removeprefix(prefix).partition(".")[0] not in self._modules
        }
        self.arrays = {name: array for name, array in own.items() if "/" not in name}
        for name in (name.removesuffix("/shape") for name in own if name.endswith("/shape")):
            parts = tuple(own[f"{name}/{part}"] for part in _PARTS)
            self.arrays[name] = sparse.csr_array(parts, tuple(own[f"{name}/shape"]))
