"""What a run makes of its events' kinds and amounts."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.common.amounts import damped

from recbole.data.interaction import Interaction
from recbole.utils import ModelType

# The columns that the events have if the run reads these. A kind is its place in `event_kinds`, from 1 on.
KIND, AMOUNT = "event_kind", "event_amount"


def plain_kind(kind: object) -> str:
    return "" if pd.isna(kind) else str(kind).strip().casefold()


class EventMeaning:
    """`weights` and `is_target_kind` go by a kind's number. They are None unless the settings give them."""

    def __init__(self, config: Any) -> None:
        self.kinds: list[str] = config["event_kinds"] or []
        given, targets = config["event_weights"], config["target_events"]
        self.learns_weights = given == "auto" and len(self.kinds) > 1
        self.weights = self.is_target_kind = None
        if isinstance(given, dict):
            self.weights = np.array([0.0, *(given.get(kind, 1.0) for kind in self.kinds)])
        if targets:
            self.is_target_kind = np.array([False, *(kind in targets for kind in self.kinds)])

    @property
    def usual(self) -> int:
        """The commonest kind that a list should find. An event of no known kind is taken for it."""
        is_wanted = np.arange(1 + len(self.kinds)) > 0 if self.is_target_kind is None else self.is_target_kind
        return int(np.argmax(is_wanted if self.weights is None else is_wanted & (self.weights > 0)))

    def numbers(self, kinds: pd.Series) -> np.ndarray:
        usual = self.usual
        known = {kind: number for number, kind in enumerate(self.kinds, 1)}
        codes, distinct = pd.factorize(kinds, use_na_sentinel=False)
        return np.array([known.get(plain_kind(kind), usual) for kind in distinct], np.float32)[codes]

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
