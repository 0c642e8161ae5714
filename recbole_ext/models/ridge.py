"""The closed-form yardstick of the sequential models."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from recbole_ext import distributed
from recbole_ext.data.datasets.history import HistoryDataset
from recbole_ext.data.rows import take
from recbole_ext.lists.blend import walk
from recbole_ext.lists.events import Events
from recbole_ext.lists.fitting import Task, solve_lists
from recbole_ext.lists.history import HistoryLists, Shape
from recbole_ext.models.base import Model, Stage
from recbole_ext.models.serving import WindowScorer
from recbole_ext.run_settings import excludes_seen
from recbole_ext.settings import Settings

from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.utils import InputType

_FIRST_HALF_LIFE = 3.0
_SCORES_AT_ONCE = 2**22


class RidgeSettings(Settings):
    MAX_ITEM_LIST_LENGTH: PositiveInt
    half_life: PositiveFloat | Literal["auto"]


@dataclass(frozen=True)
class Halving:
    """An event's weight halves with every so many later events."""

    half_life: float | Literal["auto"]

    @property
    def first_shape(self) -> Shape:
        return (_FIRST_HALF_LIFE if self.half_life == "auto" else self.half_life,)

    def retention(self, seconds: np.ndarray, later_events: np.ndarray, shape: Shape) -> np.ndarray:
        return 0.5 ** (later_events / shape[0])

    def learn(self, gains: Callable[[Shape], Tensor]) -> Shape:
        if self.half_life != "auto":
            return self.first_shape
        return (walk(_FIRST_HALF_LIFE, 1.6, lambda half_life: gains((half_life,))),)


class FadedRidge(Model, SequentialRecommender):
    """A ridge regression from the faded history to the items that come next.

        x = the history, in which an item weighs 0.5^(later events / half_life), at unit length
        W = (X'X + lambda I)^-1 X'Y                 score = x W, blended with EASE, neighbours and popularity

    It is solved by the code of TAMMF's lists, with this curve in place of the forgetting curve.
    """

    settings_class, scorer_class = RidgeSettings, WindowScorer
    input_type = InputType.POINTWISE
    is_solved_at_once = True

    def __init__(self, config: Config, dataset: HistoryDataset) -> None:
        super().__init__(config, dataset)
        memory = Halving(RidgeSettings.read(config.final_config_dict).half_life)
        self.lists = HistoryLists(self.n_items, memory)
        # RecBole's trainer needs something to optimise.
        self.unused = nn.Parameter(torch.zeros(1))

    def stages(self, epoch: int, batches: Any, optimizer: torch.optim.Optimizer) -> Iterator[Stage]:
        if not self.lists.is_solved:
            self.lists.arrays = distributed.broadcast(self._solved(batches.dataset))
        return iter(())

    def _solved(self, dataset: HistoryDataset) -> dict[str, Any]:
        rows, config = dataset.training_events(), dataset.config
        events = _events(rows[self.USER_ID], rows[self.ITEM_ID])
        task = Task(
            (dataset.user_num, self.n_items),
            by_time=True,
            wanted=np.ones(len(rows), bool),
            seed=config["seed"],
            memory=self.lists.memory,
            has_repeats=not excludes_seen(config),
            is_of_next_item="LS" in config["eval_args"]["split"],
        )
        return solve_lists(events, task)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        items, lengths = interaction[self.ITEM_SEQ].cpu(), interaction[self.ITEM_SEQ_LEN].cpu()
        row, place = ((torch.arange(items.shape[1]) < lengths[:, None]) & (items > 0)).nonzero(as_tuple=True)
        if self.lists.is_solved:
            scores = torch.from_numpy(self.lists.scores(_events(row, items[row, place]), len(items))).float()
        else:
            scores = torch.zeros(len(items), self.n_items)
        return scores.to(self.unused.device)

    def predict(self, interaction: Interaction) -> Tensor:
        chunks = torch.arange(len(interaction)).split(max(1, _SCORES_AT_ONCE // self.n_items))
        parts = (take(interaction, some) for some in chunks)
        return torch.cat(
            [self.full_sort_predict(rows).gather(1, rows[self.ITEM_ID][:, None])[:, 0] for rows in parts]
        )


def _events(users: Tensor, items: Tensor) -> Events:
    """They are in order already, and neither ratings nor times count."""
    return Events(users.numpy(), items.numpy(), np.zeros(len(users)), np.zeros(len(users)))
