"""Scores a model of ratings on RecBole's labels."""

from typing import Any

from torch import Tensor

from recbole.data.interaction import Interaction
from recbole.trainer import Trainer


class ClickTrainer(Trainer):
    """Goes before the run's trainer. The predictions become probabilities, as the saved model's do."""

    goes_first = True

    def _neg_sample_batch_eval(self, batched_data: Any) -> tuple[Interaction, Tensor, Any, Any]:
        rows, predictions, row, targets = super()._neg_sample_batch_eval(batched_data)
        if not predictions.isfinite().all():
            raise self.diverged("Some predictions are NaN or infinite")
        return rows, self.model.scale.clip(predictions), row, targets
