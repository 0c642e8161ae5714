"""Small helpers for RecBole's rows."""

import numpy as np
import torch

from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.utils import ModelType

# A column with each row's place in the files.
ROW_NUMBER = "row_number"


def is_sequential(config: Config) -> bool:
    return bool(config["MODEL_TYPE"] == ModelType.SEQUENTIAL)


def take(rows: Interaction, index: torch.Tensor | slice) -> Interaction:
    """`rows[index]`, without RecBole's slow detour through a Python list."""
    return Interaction({field: column[index] for field, column in rows.interaction.items()})


def is_among(ids: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
    """`torch.isin` for RecBole's numbers, without its sort."""
    return torch.from_numpy(np.isin(ids.numpy(), others.numpy(), kind="table"))
