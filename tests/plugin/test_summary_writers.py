"""No thread of TensorBoard's outlives its run, and all that the run wrote is on disk."""

import threading
from pathlib import Path

import pytest
from support import prepare
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from recbole_ext import SettingError, TrainingError
from recbole_ext.cli import main

from recbole.quick_start import run_recbole
from recbole.trainer import Trainer


@pytest.fixture(autouse=True)
def no_writer_is_left():
    def writers():
        return {thread for thread in threading.enumerate() if "tensorboard" in type(thread).__module__}

    before = writers()
    yield
    assert writers() <= before


def written():
    """The steps of each curve, from the run's only file."""
    (file,) = Path("log_tensorboard").glob("*/events.*")
    events = EventAccumulator(str(file)).Reload()
    return {tag: [point.step for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


@pytest.mark.parametrize(
    "train",
    [
        lambda: run_recbole("BPR", "toy", config_dict={"epochs": 2}),
        lambda: run_recbole("PMF", "toy", config_dict={"epochs": 2, "results_dir": "out"}),
        lambda: main(["run", "--model=BPR", "--dataset=toy", "--epochs=2"]),
    ],
    ids=["run_recbole", "results_dir", "command"],
)
def test_a_run_writes_its_curves(toy, train):
    train()
    assert written() == {"Loss/Train": [0, 1], "Vaild_score": [0, 1]}
    assert len(list(Path("log_tensorboard").glob("*/*/events.*"))) == 1


def test_a_trainer_with_a_loop_of_its_own_that_fails(toy):
    class Mine(Trainer):
        def fit(self, train_data, valid_data):
            for epoch in range(2):
                self.tensorboard.add_scalar("Mine", self._valid_epoch(valid_data)[0], epoch)
            raise TrainingError("It failed.")

    run = prepare("BPR")
    with pytest.raises(TrainingError):
        Mine(run.config, run.model).fit(run.train, run.valid)
    assert written() == {"Mine": [0, 1]}


def test_a_trainer_that_never_trains(toy):
    prepare("BPR")
    with pytest.raises(SettingError, match="no such file"):
        prepare("BPR", resume="absent.pth")
