"""Checkpoints that survive faults, for every model."""

from copy import copy
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from recbole_ext.common import distributed
from recbole_ext.common.errors import DataError, SettingError, TrainingError
from recbole_ext.common.files import replacing
from recbole_ext.data.datasets.fingerprint import check_same_data, check_same_ids
from recbole_ext.data.sources import shell

from recbole.config import Config
from recbole.trainer import Trainer


class SafeTrainer(Trainer):
    """Every trainer builds on this one. It changes no number."""

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().fit(*args, **kwargs)
        except KeyboardInterrupt as interrupt:
            flag = shell.quote(f"--resume={self.saved_model_file}")
            advice = f"To go on from the best epoch, give the same command with {flag}"
            interrupt.add_note(advice if Path(self.saved_model_file).is_file() else "No epoch was saved yet.")
            raise

    def evaluate(
        self, eval_data: Any, load_best_model: bool = True, model_file: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if load_best_model and model_file:
            self._check_data_of(model_file)
        if not self.config["single_spec"] and torch.distributed.is_initialized():
            # The first process may still be writing the checkpoint.
            torch.distributed.barrier()
        return super().evaluate(eval_data, load_best_model, model_file, *args, **kwargs)

    def resume_checkpoint(self, resume_file: str | Path) -> None:
        self._check_data_of(resume_file)
        super().resume_checkpoint(resume_file)

    def _check_data_of(self, checkpoint: str | Path) -> None:
        saved = torch.load(checkpoint, map_location="cpu", weights_only=False).get("config")
        if hasattr(self.config, "data_identity"):
            check_same_data(saved, self.config.data_identity)
        check_same_ids(saved, getattr(self.config, "id_numbering", {}))

    def diverged(self, symptom: str) -> TrainingError:
        checkpoint = Path(self.saved_model_file)
        kept = (
            f"The best checkpoint is kept in {checkpoint}." if checkpoint.exists() else "No epoch was saved."
        )
        return TrainingError(f"{symptom}, so the run stopped. {kept} Try a lower learning_rate.")

    def _check_nan(self, loss: torch.Tensor) -> None:
        if torch.isnan(loss):
            raise self.diverged("The training loss is NaN")

    def _save_checkpoint(self, epoch: int, verbose: bool = True, **kwargs: Any) -> None:
        if not distributed.is_main_process(self.config):
            return
        path = Path(kwargs.get("saved_model_file") or self.saved_model_file)
        # Only the saved copy is bound to these data: the caller's config may go on to others.
        config: Config = self.config
        self.config: Config = copy(config)
        self.config.fitted_ids = getattr(config, "id_numbering", {})
        if hasattr(config, "data_identity"):
            self.config.fitted_to = config.data_identity
        try:
            with replacing(path) as draft:
                super()._save_checkpoint(epoch, False, saved_model_file=str(draft))
        except (OSError, RuntimeError) as error:
            # PyTorch reports a failed write as a RuntimeError.
            kept = " The previous one is whole: go on from it with --resume." if path.is_file() else ""
            why = f"{error}." if isinstance(error, OSError) else "Is the disk full?"
            raise OSError(f"Cannot write the checkpoint {path}. {why}{kept}") from error
        finally:
            self.config = config
        if verbose:
            self.logger.info(f"Saving current: {path}")


def resume(trainer: Trainer) -> None:
    """Go on from the checkpoint that the setting `resume` names."""
    path = Path(trainer.config["resume"]).expanduser()
    if not path.is_file():
        raise SettingError(
            f"resume is {path}, but there is no such file. Name a checkpoint, or leave it out."
        )
    # Or the config of the next checkpoint would resume again.
    trainer.config["resume"] = None
    try:
        trainer.resume_checkpoint(path)
    except (RuntimeError, EOFError, UnpicklingError, KeyError) as error:
        raise DataError(
            f"Cannot resume from {path} ({' '.join(str(error).split())[:200]}). "
            "It must be a whole checkpoint of the same model and settings."
        ) from None
