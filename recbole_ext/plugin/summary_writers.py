"""Ends a trainer's TensorBoard writer with its training. RecBole leaves the writer's thread running."""

from importlib import import_module
from inspect import isfunction
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from recbole_ext.plugin.patching import Function, around

from recbole.trainer.trainer import AbstractTrainer


class LazyWriter(SummaryWriter):
    """It starts its file and its thread at the first write, which a trainer that only tests never makes."""

    is_in_use = False
    _is_built = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._is_built = True

    def _get_file_writer(self) -> Any:
        return super()._get_file_writer() if self._is_built else None


def install() -> None:
    vars(import_module("recbole.utils.utils"))["SummaryWriter"] = LazyWriter
    # A subclass may have a loop of its own, as NCL's has, so each class is wrapped.
    _wrap(AbstractTrainer)
    AbstractTrainer.__init_subclass__ = classmethod(_wrap_new_class)


def _wrap_new_class(trainer_class: Any, **options: Any) -> None:
    super(AbstractTrainer, trainer_class).__init_subclass__(**options)
    _wrap(trainer_class)


def _wrap(trainer_class: Any) -> None:
    for name in ("fit", "pretrain", "evaluate"):
        if isfunction(vars(trainer_class).get(name)):
            around(trainer_class, name)(_close_writer_afterwards)
    for subclass in trainer_class.__subclasses__():
        _wrap(subclass)


def _close_writer_afterwards(original: Function, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Only the outermost call closes it, so that one training writes one file."""
    writer = getattr(trainer, "tensorboard", None)
    if not isinstance(writer, LazyWriter) or writer.is_in_use:
        return original(trainer, *args, **kwargs)
    writer.is_in_use = True
    try:
        return original(trainer, *args, **kwargs)
    finally:
        writer.is_in_use = False
        writer.close()
