"""The choice of a device, with PyTorch's answers about GPUs mocked."""

import os
from types import SimpleNamespace

import pytest
import torch
from support import fit, prepare

from recbole_ext import compare, refit, tune
from recbole_ext.contract.case import case_of
from recbole_ext.experiments.workspace import undisturbed
from recbole_ext.plugin import processes

from recbole.config import Config
from recbole.data import create_dataset
from recbole.data.dataset import Dataset
from recbole.quick_start import load_data_and_model, run_recbole


def refuse(*_):
    raise RuntimeError("The NVIDIA driver on your system is too old.")


@pytest.fixture
def gpus(monkeypatch):
    """Four cards, after something has asked for them, so that CUDA_VISIBLE_DEVICES is not read again."""
    machine = SimpleNamespace(current=0)
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: setattr(machine, "current", index))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: machine.current)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    # A build for CUDA would ask the real driver at each of Adam's steps.
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)
    # These fail for a device that is no GPU.
    monkeypatch.setattr(torch.cuda, "max_memory_reserved", refuse)
    monkeypatch.setattr(torch.cuda, "get_rng_state", refuse)
    return machine


@pytest.mark.parametrize("is_usable", [False, True])
def test_experiments_on_the_cpu_touch_no_gpu(toy, gpus, monkeypatch, is_usable):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_usable)
    settings = {"use_gpu": not is_usable}
    assert not compare("Bias", "toy", 1, **settings).failures
    assert len(tune("Bias", "toy", 1, **settings).trials) == 1
    run_recbole("Bias", "toy", config_dict=settings | {"results_dir": "out"})
    refit("out", "final")


def test_an_experiment_gives_back_the_state_of_gpus_in_use(gpus, monkeypatch):
    states = dict.fromkeys(range(4), "the caller's")
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_rng_state", states.get)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, card: states.update({card: state}))
    with undisturbed():
        states[2] = "the run's"
    assert set(states.values()) == {"the caller's"}


def test_an_experiment_gives_back_the_seed_of_gpus_not_yet_in_use(gpus, monkeypatch):
    seeds = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    torch.manual_seed(5)
    with undisturbed():
        torch.manual_seed(6)
    assert seeds[-1] == 5


@pytest.mark.parametrize("gpu_id", ["", -1, None, [], 4], ids=repr)
def test_a_gpu_id_that_names_no_card_means_the_cpu(toy, gpus, gpu_id):
    settings = {"gpu_id": gpu_id, "epochs": 1, "show_progress": True}
    assert run_recbole("BPR", "toy", config_dict=settings)["test_result"]


def test_a_run_on_the_cpu_beside_gpus_scales_no_loss_and_keeps_its_tensors(toy, gpus):
    run = prepare(
        "KD_DAGFM",
        gpu_id="",
        enable_scaler=True,
        threshold={"rating": 3},
        load_col={"inter": ["user_id", "item_id", "rating"]},
    )
    assert not run.trainer.enable_scaler
    assert {str(part.device) for part in run.model.modules() if hasattr(part, "device")} == {"cpu"}


@pytest.mark.parametrize("load", [create_dataset, Dataset])
def test_each_run_of_a_process_gets_the_card_that_it_names(toy, gpus, load):
    for gpu_id, card in ((2, 2), ("3,1", 3), (0, 0)):
        config = Config("BPR", "toy", config_dict={"gpu_id": gpu_id, "save_dataset": True})
        load(config)
        assert (str(config["device"]), gpus.current) == (f"cuda:{card}", card)


def test_a_run_keeps_its_card_when_a_later_run_takes_another(toy, gpus):
    gpus.current = 1
    configs = [Config("BPR", "toy", config_dict=settings) for settings in ({}, {"gpu_id": 2})]
    for config in configs:
        create_dataset(config)
    assert [str(config["device"]) for config in configs] == ["cuda:1", "cuda:2"]


def test_a_checkpoint_opens_on_a_machine_that_lacks_its_card(toy):
    path = fit("BPR", epochs=1).trainer.saved_model_file
    checkpoint = torch.load(path, weights_only=False)
    checkpoint["config"]["device"] = torch.device("cuda", 99)
    torch.save(checkpoint, path)
    assert load_data_and_model(path)[0]["device"].index in (None, 0)


@pytest.mark.parametrize(("system", "backend", "libuv"), [("linux", "nccl", None), ("win32", "gloo", "0")])
def test_processes_use_nccl_and_libuv_only_where_they_exist(gpus, monkeypatch, system, backend, libuv):
    backends = []
    monkeypatch.setattr(processes, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: system == "linux")
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda name, **_: backends.append(name))
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 1)
    group = {"nproc": 2, "world_size": 2, "local_rank": 1, "offset": 0, "ip": "127.0.0.1", "port": 0}
    config = Config("BPR", "toy", config_dict=group | {"gpu_id": "2,3"})
    assert (backends, str(config["device"]), gpus.current) == ([backend], "cuda:3", 3)
    assert os.environ.get("USE_LIBUV") == libuv


@pytest.mark.parametrize(
    ("settings", "device"), [({}, "cpu"), ({"use_gpu": True}, "cuda"), ({"gpu_id": 1}, "cuda")], ids=str
)
def test_the_contract_is_checked_only_where_a_seed_gives_equal_weights(gpus, settings, device):
    before = torch.get_deterministic_debug_mode()
    with case_of("Bias", settings) as case:
        assert case.config["device"].type == device
        assert device == "cpu" or torch.are_deterministic_algorithms_enabled()
    assert torch.get_deterministic_debug_mode() == before
