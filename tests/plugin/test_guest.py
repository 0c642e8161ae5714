"""The plugin leaves the process as it found it, and loads only what is used."""

import json
import os
import random
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import run_python

from recbole_ext import SettingError, compare, tune
from recbole_ext.cli import main

from recbole.config import Config

HEAVY = "{'torch', 'recbole', 'optuna', 'sklearn'}"


@pytest.mark.parametrize(
    "command", ["--help", "--version", "run --help", "convert table toy.csv --name=shop"]
)
def test_a_light_command_loads_no_heavy_library(toy, command):
    toy.to_csv("toy.csv", index=False)
    script = f"""
import atexit, sys
from recbole_ext.cli import main
atexit.register(lambda: print("loaded:", {HEAVY} & sys.modules.keys()))
sys.exit(main())
"""
    out = run_python("-c", script, *command.split()).stdout
    assert "loaded: set()" in out
    assert ("cold-user" in out.replace("-\n", "-").replace(" ", "")) == (command == "run --help")


@pytest.mark.slow
@pytest.mark.parametrize(
    "imports",
    [
        "import recbole_ext\nfrom recbole.utils import get_model",
        "from recbole.utils import get_model\nimport recbole_ext",
        "from recbole_ext.protocols.cold import ColdUser\nfrom recbole.utils import get_model",
    ],
)
def test_recbole_is_patched_in_either_order_of_imports(imports):
    script = f"{imports}\nimport sys, recbole.quick_start\n"
    script += "print(get_model('ITFR').__name__, 'optuna' in sys.modules)"
    assert run_python("-c", script).stdout == "ITFR False\n"


@pytest.mark.parametrize("model", ["TAMMF", "BPR"])
@pytest.mark.parametrize(
    ("before", "settings", "after", "device"),
    [
        ("3", {}, "3", "cuda"),
        ("3", {"use_gpu": False}, "3", "cpu"),
        ("3", {"gpu_id": 0}, "3", "cuda"),
        ("2,3", {"gpu_id": 3}, "2,3", "cuda:1"),
        ("2,3", {"gpu_id": 1}, "2,3", "cuda:1"),
        (None, {}, None, "cuda"),
        (None, {"use_gpu": False}, None, "cpu"),
        (None, {"gpu_id": 2}, None, "cuda:2"),
        (None, {"gpu_id": "GPU-8f6a"}, "GPU-8f6a", "cuda"),
    ],
)
def test_the_users_visible_gpus_stay(monkeypatch, model, before, settings, after, device):
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": before} if before else {})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    assert str(Config(model, "toy", config_dict=settings)["device"]) == device
    assert os.environ.get("CUDA_VISIBLE_DEVICES") == after


def test_a_gpu_that_is_not_visible_is_refused(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(SettingError, match="gpu_id is 5, but the visible GPUs are 3"):
        Config("BPR", "toy", config_dict={"gpu_id": 5})


@pytest.mark.parametrize("experiment", [compare, tune])
def test_an_experiment_leaves_the_random_states_and_cudnn_flags(toy, monkeypatch, experiment):
    def draws(work):
        random.seed(5), np.random.seed(5), torch.manual_seed(5)
        work()
        return random.random(), np.random.rand(), torch.rand(()).item()

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    assert draws(lambda: experiment("PMF", "toy", 1, epochs=1)) == draws(lambda: None)
    assert (torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic) == (True, False)


@pytest.mark.parametrize("model", ["BiasedMF", "BPR"])
def test_a_run_prints_little_and_no_bar_into_a_pipe(toy, capsys, model):
    command = ["run", f"--model={model}", "--dataset=toy", "--epochs=3", "--results_dir=out", "--epoch=1"]
    assert main([*command, "--show_progress=True"]) == 0
    out, err = capsys.readouterr()
    results = json.loads(Path("out/results.json").read_text())
    assert out.splitlines() == [
        f"{part:7}" + "  ".join(f"{k} {v}" for k, v in results[part].items()) for part in ("valid", "test")
    ]
    starts = ["warning:", model, "Rows:", "Results:", "Checkpoint:", "Log:"]
    assert [line.split()[0] for line in err.splitlines()] == starts
    assert results["split_fingerprint"] in err
    assert "epoch 2 training" in Path(err.split()[-1]).read_text()

    assert main([*command, "--verbose", "--show_progress=True"]) == 0
    again, err = capsys.readouterr()
    assert again == out
    assert "epoch 2 training" in err
    assert "\r" not in err


def test_a_terminal_gets_one_bar_with_the_time_left(toy, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    command = ["run", "--model=BPR", "--dataset=toy", "--epochs=3"]
    assert main(command) == 0
    err = capsys.readouterr().err
    assert "Epoch 3/3" in err
    assert "left, valid mrr@10" in err
    assert err.count("\n") == 4
    assert main([*command, "--show_progress=False"]) == 0
    assert "\r" not in capsys.readouterr().err
