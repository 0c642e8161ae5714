"""The error for a run whose numbers are no longer finite."""

from pathlib import Path

from recbole_ext.errors import TrainingError

from recbole.trainer import Trainer


def diverged(trainer: Trainer, symptom: str) -> TrainingError:
    checkpoint = Path(trainer.saved_model_file)
    kept = f"The best checkpoint is kept in {checkpoint}." if checkpoint.exists() else "No epoch was saved."
    return TrainingError(f"{symptom}, so the run stopped. {kept} Try a lower learning_rate.")
