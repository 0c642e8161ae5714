"""Base classes of the models that predict ratings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from torch import Tensor

from recbole_ext.data.exact_dataset import take
from recbole_ext.data.rating_dataset import RatingDataset
from recbole_ext.data.rating_scale import RatingScale
from recbole_ext.errors import DataError
from recbole_ext.models.versioned import VersionedModel
from recbole_ext.settings import Settings

from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.utils import InputType, ModelType

_PAIRS_AT_ONCE = 32_768

# Batches, and the loss to take a step on for each.
Stage = tuple[Any, Callable[[Interaction], Tensor]]


class RatingModel(VersionedModel):
    """Ratings are on the original scale. They are clipped to it only when they are scored,
    so that the best items in `full_sort_predict` do not tie."""

    type = ModelType.CONTEXT
    input_type = InputType.POINTWISE
    settings_class: ClassVar[Any] = Settings

    def __init__(self, config: Config, dataset: RatingDataset) -> None:
        super().__init__(*((config, dataset) if isinstance(self, SequentialRecommender) else ()))
        if not hasattr(dataset, "scale"):
            raise DataError(f"Build {config['model']} from the training part: train_data.dataset.")
        self.settings = self.settings_class.read(config.final_config_dict)
        self.USER_ID: str = dataset.uid_field
        self.ITEM_ID: str = dataset.iid_field
        self.RATING = dataset.rating_field
        self.n_users: int = dataset.user_num
        self.n_items: int = dataset.item_num
        self.scale: RatingScale = dataset.scale
        self.device = config["device"]

    def ids(self, rows: Interaction) -> tuple[Tensor, Tensor]:
        return rows[self.USER_ID], rows[self.ITEM_ID]

    def standardisation(self, rows: Interaction, wanted: bool) -> tuple[float, float]:
        """What to take off the ratings, and what to divide them by."""
        ratings = rows[self.RATING].double()
        return (ratings.mean().item(), ratings.std(correction=0).item() or 1.0) if wanted else (0.0, 1.0)

    @contextmanager
    def training_epoch(self, epoch: int, steps: int, optimizer: torch.optim.Optimizer) -> Iterator[None]:
        """The trainer takes an epoch's steps inside this block."""
        yield

    def stages(self, epoch: int, batches: Any, optimizer: torch.optim.Optimizer) -> Iterator[Stage]:
        """An epoch's passes. The trainer finishes each before it asks for the next."""
        with self.training_epoch(epoch, len(batches), optimizer):
            yield batches, self.calculate_loss

    def predict_ratings(self, interaction: Interaction) -> Tensor:
        """The same as `predict`, unless the model ranks by another score."""
        return self.predict(interaction)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        """For each row, the prediction for every item, flattened."""
        device = interaction[self.USER_ID].device
        scores = []
        for pairs in torch.arange(len(interaction) * self.n_items, device=device).split(_PAIRS_AT_ONCE):
            rows = take(interaction, pairs // self.n_items)
            rows[self.ITEM_ID] = pairs % self.n_items
            scores.append(self.predict(rows))
        return torch.cat(scores)


class SolvedRatingModel(RatingModel):
    """A model that is fitted in one call, and not by gradient steps."""

    def solve(self, validation: Interaction | None) -> float:
        """Fit to the training rows and return the training loss. `validation` may only choose settings."""
        raise NotImplementedError
