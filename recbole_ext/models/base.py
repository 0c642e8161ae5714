"""The base of the plugin's models. It lists what a model can declare about itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import torch
from scipy import sparse
from torch import Tensor, nn

from recbole_ext.common.errors import DataError
from recbole_ext.common.settings import Settings
from recbole_ext.data.datasets.rows import take
from recbole_ext.models.serving import Scorer

from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender

CHECKPOINT_VERSION = 2
# A column of scores that a stored model's fusion reads in place of its long-term branch's.
OF_SIGNALS = "scores_of_signals"

T = TypeVar("T")
# Batches, and the loss to take a step on for each.
Stage = tuple[Any, Callable[[Interaction], Tensor]]


class Scoring(Enum):
    """What a model that has a blend gives. As USUAL, a model of ratings gives those, and others the blend."""

    USUAL = auto()
    RANKING = auto()
    ALONE = auto()


SCORING = ContextVar("scoring", default=Scoring.USUAL)


@contextmanager
def scoring(mode: Scoring) -> Iterator[None]:
    """Inside a block that is ALONE, no other mode applies."""
    token = SCORING.set(Scoring.ALONE if SCORING.get() is Scoring.ALONE else mode)
    try:
        yield
    finally:
        SCORING.reset(token)


# Whether a model that has both is asked for the score that ranks, or for ratings. None leaves it to the run.
IS_RANKING: ContextVar[bool | None] = ContextVar("is_ranking", default=None)


@contextmanager
def ranking(is_wanted: bool) -> Iterator[None]:
    token = IS_RANKING.set(is_wanted)
    try:
        yield
    finally:
        IS_RANKING.reset(token)


class Model(AbstractRecommender):
    settings_class: ClassVar[Any] = Settings
    # What it adds to the protocol's data set, and its own kind of training batches.
    dataset_class: ClassVar[type | None] = None
    loader_class: ClassVar[type | None] = None
    scorer_class: ClassVar[type[Scorer]] = Scorer
    # The models that it holds, whose defaults it starts from.
    parts: ClassVar[tuple[type, ...]] = ()
    needs_source: ClassVar[bool] = False
    # If so, a run has one epoch.
    is_solved_at_once: ClassVar[bool] = False
    memo: dict[str, Any] | None = None

    @staticmethod
    def input_files(config: Config) -> list[Path]:
        """The files that it reads beside the data set."""
        return []

    def stored_facts(self) -> dict[str, Any]:
        """What it has read from files. A saved model gives this back as `dataset.model_facts`."""
        return {}

    def item_features(self, dataset: Any) -> list[sparse.csr_array] | None:
        """Counts of the words and labels that it has read, by item. With None, a blend reads the files."""
        return None

    def served_weights(self) -> dict[str, Tensor]:
        """What a saved model has beside the `state_dict`, and is given back in it."""
        return {}

    def chosen_settings(self) -> dict[str, Any]:
        """The settings that it chose on the validation rows. A refit, which has none, is given these."""
        return {}

    def inherit(self, previous: Any, items: Tensor) -> None:
        """After a warm start has copied the parameters, carry over what goes by other ids than theirs.

        The first of this model's items are those that had the numbers `items` in `previous`.
        """

    def stages(self, epoch: int, batches: Any, optimizer: torch.optim.Optimizer) -> Iterator[Stage]:
        """An epoch's passes. The trainer finishes each before it asks for the next."""
        with self.training_epoch(epoch, len(batches), optimizer):
            yield batches, self.calculate_loss

    @contextmanager
    def training_epoch(self, epoch: int, steps: int, optimizer: torch.optim.Optimizer) -> Iterator[None]:
        """The trainer takes an epoch's steps inside this block."""
        yield

    @staticmethod
    def share_of(batch: Interaction, rank: int, count: int) -> Interaction:
        """The rows that one of `count` processes computes. Batch normalisation needs two of them."""
        return take(batch, slice(rank, None, count)) if len(batch) >= 2 * count else batch

    def once(self, name: str, compute: Callable[[], T]) -> T:
        """While the model is frozen, `compute` is called only the first time."""
        if self.memo is None:
            return compute()
        if name not in self.memo:
            self.memo[name] = compute()
        return self.memo[name]

    def other_parameter(self) -> dict[str, Any]:
        return {**super().other_parameter(), "format_version": CHECKPOINT_VERSION}

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        values = dict(para or {})
        if values.pop("format_version", CHECKPOINT_VERSION) > CHECKPOINT_VERSION:
            raise DataError("This checkpoint was written by a newer recbole-ext. Upgrade to open it.")
        super().load_other_parameter(values)
        # `load_data_and_model` would hand back a model with its dropout on.
        self.eval()


def freeze(model: nn.Module, is_frozen: bool = True) -> None:
    """Promise that the weights will not change."""
    for part in model.modules():
        if isinstance(part, Model):
            part.memo = {} if is_frozen else None


@contextmanager
def frozen(model: nn.Module) -> Iterator[None]:
    freeze(model)
    try:
        yield
    finally:
        freeze(model, False)
