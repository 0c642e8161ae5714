"""Arrays that are solved once, and then travel with a model's weights."""

from typing import Any

import torch
from torch import nn

from recbole_ext.common.arrays import Arrays, assembled, flattened


class Solved(nn.Module):
    """`arrays` stay on the CPU wherever the model is. They are empty until they are solved or loaded."""

    def __init__(self) -> None:
        super().__init__()
        self.arrays: Arrays = {}

    @property
    def is_solved(self) -> bool:
        return bool(self.arrays)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination |= {
            name: torch.from_numpy(array) for name, array in flattened(self.arrays, prefix).items()
        }

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *_: Any) -> None:
        own = {
            key.removeprefix(prefix): state[key].cpu().numpy().copy()
            for key in state
            if key.startswith(prefix) and key.removeprefix(prefix).partition(".")[0] not in self._modules
        }
        self.arrays = assembled(own)
