"""RecBole's trainer, scoring in the ratings' own units."""

from copy import copy, deepcopy
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import torch

from recbole_ext.data.fingerprint import check_same_data
from recbole_ext.data.rating_loader import RatingEvalLoader, RatingTrainLoader
from recbole_ext.files import replacing
from recbole_ext.models.rating_model import RatingModel, SolvedRatingModel
from recbole_ext.training.divergence import diverged

from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.trainer import Trainer


class RatingTrainer(Trainer):
    def __init__(self, config: Config, model: torch.nn.Module) -> None:
        super().__init__(config, model)
        # RecBole names checkpoints by the second, so that two quick runs would share one.
        self.saved_model_file: str = f"{self.saved_model_file.removesuffix('.pth')}-{uuid4().hex[:6]}.pth"
        self._best_state: tuple[Any, Any] | None = None
        if isinstance(model, SolvedRatingModel):
            self.epochs = self.eval_step = 1

    def fit(
        self,
        train_data: RatingTrainLoader,
        valid_data: RatingEvalLoader | None = None,
        verbose: bool = True,
        saved: bool = True,
        show_progress: bool = False,
        callback_fn: Any = None,
    ) -> tuple[float, dict[str, float] | None]:
        """As RecBole's, and the model is left with the weights of its best epoch."""
        self._valid_data = valid_data
        if self.start_epoch and valid_data and self.eval_step > 0:
            # A checkpoint has the best score, but not the other metrics.
            self.best_valid_result = self._valid_epoch(valid_data)[1]
            self._remember_best()

        def after_validation(epoch: int, score: float) -> None:
            if self.cur_step == 0:
                self._remember_best()
            if callback_fn:
                callback_fn(epoch, score)

        result = super().fit(train_data, valid_data, verbose, saved, show_progress, after_validation)
        if self._best_state:
            self.model.load_state_dict(self._best_state[0])
            self.model.load_other_parameter(self._best_state[1])
        return result

    def _remember_best(self) -> None:
        self._best_state = deepcopy((self.model.state_dict(), self.model.other_parameter()))

    def _train_epoch(self, train_data: RatingTrainLoader, epoch_idx: int, **options: Any) -> Any:
        # Each epoch has its own random stream, so that a resumed run draws what an unbroken one would.
        torch.manual_seed(int(np.random.SeedSequence([self.config["seed"], epoch_idx]).generate_state(1)[0]))
        if isinstance(self.model, SolvedRatingModel):
            return self.model.solve(self._valid_data.dataset.inter_feat if self._valid_data else None)
        if not isinstance(self.model, RatingModel):
            return super()._train_epoch(train_data, epoch_idx, **options)
        with self.model.training_epoch(epoch_idx, len(train_data), self.optimizer):
            return super()._train_epoch(train_data, epoch_idx, **options)

    def resume_checkpoint(self, resume_file: str | Path) -> None:
        self._check_data_of(resume_file)
        super().resume_checkpoint(resume_file)

    def _check_data_of(self, checkpoint: str | Path) -> None:
        saved = torch.load(checkpoint, map_location="cpu", weights_only=False)["config"]
        check_same_data(saved, self.config.data_identity)

    def evaluate(
        self,
        eval_data: RatingEvalLoader,
        load_best_model: bool = True,
        model_file: str | Path | None = None,
        show_progress: bool = False,
    ) -> dict[str, float] | None:
        if not eval_data:
            return None
        if load_best_model and model_file:
            self._check_data_of(model_file)
        self._scale = eval_data.dataset.scale
        scores = super().evaluate(eval_data, load_best_model, model_file, show_progress)
        return {metric: float(score) for metric, score in scores.items()}

    def _neg_sample_batch_eval(self, batched_data: Any) -> tuple[Interaction, torch.Tensor, None, None]:
        rows, predictions, _, _ = super()._neg_sample_batch_eval(batched_data)
        if not predictions.isfinite().all():
            raise diverged(self, "Some predictions are NaN or infinite")
        if not isinstance(self.model, RatingModel):
            predictions = self._scale.from_unit(predictions)
        rows[self.config["LABEL_FIELD"]] = rows[self.config["RATING_FIELD"]]
        return rows, self._scale.clip(predictions.reshape(-1)), None, None

    def _save_checkpoint(self, epoch: int, verbose: bool = True, **kwargs: Any) -> None:
        path = Path(kwargs.get("saved_model_file", self.saved_model_file))
        # Only the saved copy is bound to these rows: the caller's config may go on to other data.
        config: Config = self.config
        self.config: Config = copy(config)
        self.config.fitted_to = config.data_identity
        try:
            with replacing(path) as draft:
                # RecBole passes -1 when a resumed run has no epochs left.
                super()._save_checkpoint(max(epoch, self.start_epoch - 1), False, saved_model_file=str(draft))
        finally:
            self.config = config
        if verbose:
            self.logger.info(f"Saving current: {path}")
