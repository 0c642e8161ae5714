"""Times an epoch of RecTools' SASRec on an .inter file into epoch.json, without each user's last two rows."""

import json
import sys
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd
from pytorch_lightning import Callback, Trainer
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel


class EpochTimer(Callback):
    def on_train_epoch_start(self, *_: Any) -> None:
        self.targets, self.start = 0, perf_counter()

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, number: int) -> None:
        self.targets += int(batch["y"].count_nonzero())

    def on_train_epoch_end(self, *_: Any) -> None:
        epoch = {"seconds": perf_counter() - self.start, "targets": self.targets}
        Path("epoch.json").write_text(json.dumps(epoch))


def timed_trainer() -> Trainer:
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(max_epochs=1, accelerator="cpu", callbacks=[EpochTimer()], **quiet)


def main(path: str) -> None:
    names = {
        "user_id:token": Columns.User,
        "item_id:token": Columns.Item,
        "timestamp:float": Columns.Datetime,
    }
    rows = pd.read_csv(path, sep="\t", usecols=list(names)).rename(columns=names)
    rows[Columns.Datetime], rows[Columns.Weight] = pd.to_datetime(rows[Columns.Datetime], unit="s"), 1
    rows = rows.sort_values(Columns.Datetime, kind="stable").groupby(Columns.User).head(-2)
    model = SASRecModel(
        n_factors=50,
        n_heads=1,
        n_blocks=2,
        session_max_len=200,
        loss="softmax",
        get_trainer_func=timed_trainer,
    )
    model.fit(Dataset.construct(rows))


if __name__ == "__main__":
    main(sys.argv[1])
