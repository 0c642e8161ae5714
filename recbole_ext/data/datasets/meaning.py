"""What a run makes of its events' kinds and amounts."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.common.amounts import damped
from recbole_ext.data.kinds import Kinds

from recbole.data.interaction import Interaction
from recbole.utils import ModelType

# The columns that the events have if the run reads these. A kind is its place in `event_kinds`, from 1 on.
KIND, AMOUNT = "event_kind", "event_amount"


class EventMeaning(Kinds):
    def numbers(self, kinds: pd.Series) -> np.ndarray:
        codes, distinct = pd.factorize(kinds, use_na_sentinel=False)
        return np.array(list(map(self.number, distinct)), np.float32)[codes]

    def strengths(self, rows: Interaction) -> Tensor:
        """How much each row speaks for its item. It may be zero or negative."""
        strengths = damped(rows[AMOUNT].numpy()) if AMOUNT in rows else np.ones(len(rows))
        if self.weights is not None and KIND in rows:
            strengths = strengths * self.weights[rows[KIND].long().numpy()]
        return torch.from_numpy(strengths).float()

    def target_weights(self, rows: Interaction) -> Tensor:
        """A row's weight in a loss. It is 0 for one that a list need not find."""
        weights = self.strengths(rows).clamp(min=0)
        if self.is_target_kind is None or KIND not in rows:
            return weights
        return weights * torch.from_numpy(self.is_target_kind)[rows[KIND].long()]

    def tells_apart(self, rows: Interaction) -> bool:
        return AMOUNT in rows or self.weights is not None or self.is_target_kind is not None


def reads_unwanted_events(config: Any) -> bool:
    """Whether the model can take an event with no positive weight. The others never get one."""
    return (
        getattr(config.model_class, "weighs_events", False) or config.model_class.type == ModelType.SEQUENTIAL
    )
