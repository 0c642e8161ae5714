"""Puts the plugin's data sets, loaders, trainer and result files into RecBole's own pipeline."""

from logging import getLogger
from pathlib import Path
from typing import Any

import torch

from recbole_ext.data import atomic
from recbole_ext.data.fingerprint import split_fingerprint
from recbole_ext.data.rating_dataset import RatingDataset
from recbole_ext.data.rating_loader import RatingEvalLoader, RatingTrainLoader
from recbole_ext.plugin.patching import Function, around
from recbole_ext.training.divergence import diverged
from recbole_ext.training.rating_trainer import RatingTrainer
from recbole_ext.training.results import RunRecorder

from recbole.config import Config
from recbole.data import utils as data_utils
from recbole.data.dataset import Dataset
from recbole.trainer import Trainer
from recbole.trainer.trainer import AbstractTrainer
from recbole.utils import dataset_arguments


def install() -> None:
    _specialise_under_protocol(Dataset, RatingDataset)
    _specialise_under_protocol(Trainer, RatingTrainer)
    around(data_utils, "get_dataloader")(_choose_loader)
    around(data_utils, "create_samplers")(_log_before_training)
    around(Dataset, "_download")(_download)
    around(Dataset, "_load_inter_feat")(_check_files)
    around(AbstractTrainer, "__init__")(_record_results)
    Trainer._check_nan = _check_loss
    # RecBole reuses a cached data set when these settings agree.
    dataset_arguments.append("protocol")


def _specialise_under_protocol(general: Any, special: type) -> None:
    """Make `general(config, ...)` build a `special` when the config names a protocol.

    RecBole picks these classes by the model's name, but a protocol applies to any model. This also serves
    scripts that construct `Trainer` themselves.
    """

    def new(cls: type, config: Config | None = None, *args: Any, **kwargs: Any) -> Any:
        under_protocol = cls is general and config is not None and config["protocol"]
        return object.__new__(special if under_protocol else cls)

    general.__new__ = staticmethod(new)


def _choose_loader(original: Function, config: Config, phase: str) -> Any:
    if not config["protocol"]:
        return original(config, phase)
    return RatingTrainLoader if phase == "train" else RatingEvalLoader


def _log_before_training(original: Function, config: Config, dataset: Dataset, built_datasets: Any) -> Any:
    # When Config first gave these, the log file was not open yet.
    for warning in getattr(config, "warnings", []):
        getLogger().warning(warning)
    getLogger().info(f"Split fingerprint: {split_fingerprint(built_datasets)}")
    return original(config, dataset, built_datasets)


def _download(original: Function, dataset: Dataset) -> None:
    try:
        original(dataset)
    except OSError as error:
        raise atomic.missing_dataset(dataset.config, f"RecBole could not download it ({error}).") from None
    except (ValueError, RuntimeError):
        # After a download that succeeded, RecBole waits on a process group that single runs do not have.
        if not Path(dataset.dataset_path).is_dir():
            raise atomic.missing_dataset(dataset.config) from None


def _check_files(original: Function, dataset: Dataset, *args: Any) -> None:
    # Someone else's subclass may read other files.
    if type(dataset).__module__.partition(".")[0] in ("recbole", "recbole_ext"):
        atomic.check_interaction_files(dataset.config)
    original(dataset, *args)


def _record_results(original: Function, trainer: AbstractTrainer, config: Config, model: Any) -> None:
    original(trainer, config, model)
    if config["results_dir"] and config["local_rank"] == 0:
        RunRecorder(trainer).attach()


def _check_loss(trainer: Trainer, loss: torch.Tensor) -> None:
    if torch.isnan(loss):
        raise diverged(trainer, "The training loss is NaN")
