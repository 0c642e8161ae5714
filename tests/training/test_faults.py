import os
import re
import resource
import signal
from pathlib import Path

import pytest
import torch
from support import fit, prepare, run_with_results

from recbole_ext import load
from recbole_ext.cli import main

from recbole.trainer import Trainer

pytestmark = pytest.mark.usefixtures("toy")


@pytest.mark.parametrize("model", ["BiasedMF", "BPR"])
def test_a_kill_while_a_checkpoint_is_written_leaves_the_previous_one_whole(model):
    trainer = fit(model, epochs=1).trainer
    before = Path(trainer.saved_model_file).read_bytes()
    if not (child := os.fork()):
        try:
            torch.save = lambda state, path, **_: (
                Path(path).write_bytes(b"half"),
                os.kill(os.getpid(), signal.SIGKILL),
            )
            trainer._save_checkpoint(1)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert Path(trainer.saved_model_file).read_bytes() == before


def test_a_full_disk_leaves_the_previous_checkpoint_and_saved_model_whole():
    run = fit("BiasedMF", epochs=1, results_dir="out")
    run.trainer.evaluate(run.test)
    checkpoint, best = Path(run.trainer.saved_model_file), load("out").recommend("u1")
    before, limits = checkpoint.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Is the disk full\? The previous one is whole"):
            run.trainer._save_checkpoint(1)
        with pytest.raises(OSError, match="Is the disk full"):
            run.trainer.evaluate(run.test)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (checkpoint.read_bytes(), os.listdir("saved")) == (before, [checkpoint.name])
    assert load("out").recommend("u1").equals(best)


@pytest.mark.parametrize("model", ["Bias", "BPR"])
def test_runs_of_the_same_second_have_their_own_checkpoints(model):
    run = prepare(model)
    assert len({Trainer(run.config, run.model).saved_model_file for _ in range(3)}) == 3


def test_ctrl_c_says_how_to_resume_and_that_gives_the_unbroken_result(monkeypatch, capsys):
    command, validate = ["run", "--model=BiasedMF", "--dataset=toy", "--epochs=5"], Trainer._valid_epoch

    def interrupted(trainer, *args, **kwargs):
        if len(trainer.train_loss_dict) == 3:
            # What SIGINT calls. The signal itself is ignored if pytest is a background job.
            signal.default_int_handler(signal.SIGINT, None)
        return validate(trainer, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_valid_epoch", interrupted)
        assert main(command) == 130
    flag = re.search(r"Interrupted\. .* (--resume=\S+)", capsys.readouterr().err)[1]
    assert main([*command, flag]) == 0
    assert (
        f"test   rmse {run_with_results('BiasedMF', epochs=5)[0]['test']['rmse']}" in capsys.readouterr().out
    )

    assert main([*command, flag, "--embedding_size=3"]) == 1
    assert "same model and settings" in capsys.readouterr().err


def test_a_run_bears_folders_that_another_makes_at_the_same_moment(monkeypatch):
    make, made = os.mkdir, []

    def lose_the_race(path, *args, **kwargs):
        make(path, *args, **kwargs)
        made.append(Path(path).name)
        raise FileExistsError(path)

    monkeypatch.setattr(os, "mkdir", lose_the_race)
    assert main(["run", "--model=BPR", "--dataset=toy", "--epochs=1"]) == 0
    assert {"log", "saved"} <= set(made)
