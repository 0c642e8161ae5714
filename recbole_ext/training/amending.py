"""Adds to a run's checkpoint what is fitted after its epochs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from recbole_ext.common import distributed
from recbole_ext.common.files import replacing


@contextmanager
def amending_checkpoint(trainer: Any, saved: bool) -> Iterator[None]:
    """The block starts from the checkpoint's weights, and what it makes of them replaces those."""
    model, path = trainer.model, Path(trainer.saved_model_file)
    is_written = saved and distributed.is_main_process(trainer.config) and path.is_file()
    checkpoint = torch.load(path, "cpu", weights_only=False) if is_written else None
    if checkpoint:
        model.load_state_dict(checkpoint["state_dict"])
        model.load_other_parameter(checkpoint.get("other_parameter"))
    yield
    if checkpoint:
        checkpoint |= {"state_dict": model.state_dict(), "other_parameter": model.other_parameter()}
        with replacing(path) as draft:
            torch.save(checkpoint, draft, pickle_protocol=4)
