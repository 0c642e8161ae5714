"""RecBole's trainer, scoring in the ratings' own units."""

from typing import Any

import torch

from recbole_ext.data.rating_loader import RatingEvalLoader, RatingTrainLoader
from recbole_ext.models.rating_model import RatingModel, SolvedRatingModel
from recbole_ext.training.divergence import diverged
from recbole_ext.training.repeatable_trainer import RepeatableTrainer

from recbole.config import Config
from recbole.data.interaction import Interaction


class RatingTrainer(RepeatableTrainer):
    def __init__(self, config: Config, model: torch.nn.Module) -> None:
        super().__init__(config, model)
        if isinstance(model, SolvedRatingModel):
            self.epochs = self.eval_step = 1

    def fit(self, train_data: Any, valid_data: Any = None, *args: Any, **kwargs: Any) -> Any:
        self._valid_data = valid_data
        return super().fit(train_data, valid_data, *args, **kwargs)

    def _train_epoch(self, train_data: RatingTrainLoader, epoch_idx: int, **options: Any) -> Any:
        self.seed_epoch(epoch_idx, train_data)
        if isinstance(self.model, SolvedRatingModel):
            return self.model.solve(self._valid_data.dataset.inter_feat if self._valid_data else None)
        if not isinstance(self.model, RatingModel):
            return super()._train_epoch(train_data, epoch_idx, **options)
        with self.model.training_epoch(epoch_idx, len(train_data), self.optimizer):
            return super()._train_epoch(train_data, epoch_idx, **options)

    def evaluate(self, eval_data: RatingEvalLoader, *args: Any, **kwargs: Any) -> dict[str, float] | None:
        if eval_data:
            self._scale = eval_data.dataset.scale
        return super().evaluate(eval_data, *args, **kwargs)

    def _neg_sample_batch_eval(self, batched_data: Any) -> tuple[Interaction, torch.Tensor, None, None]:
        rows, predictions, _, _ = super()._neg_sample_batch_eval(batched_data)
        if not predictions.isfinite().all():
            raise diverged(self, "Some predictions are NaN or infinite")
        if not isinstance(self.model, RatingModel):
            predictions = self._scale.from_unit(predictions)
        rows[self.config["LABEL_FIELD"]] = rows[self.config["RATING_FIELD"]]
        return rows, self._scale.clip(predictions.reshape(-1)), None, None
