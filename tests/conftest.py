import gc
import logging
import os
import sys
from copy import deepcopy
from functools import cache

import pytest
import torch
import yaml
from support import made_up_items, planted_ratings, write_dataset

from recbole_ext.models.registry import OWN_MODELS
from recbole_ext.protocols.registry import OWN_PROTOCOLS


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="let the tests use a GPU")


def pytest_configure(config):
    """Many tests ask for equal weights, and a GPU adds numbers in no fixed order."""
    if config.getoption("--gpu"):
        torch.set_deterministic_debug_mode("warn")
    else:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(scope="session", autouse=True)
def quick_start_of_runs():
    """Tiny runs would spend much of their time on RecBole's YAML files, garbage and the disk."""
    gc.collect()
    gc.freeze()
    parse, load = cache(yaml.load), yaml.load

    def load_once(text, Loader):
        return deepcopy(parse(text, Loader)) if isinstance(text, str) else load(text, Loader)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(yaml, "load", load_once)
        # No test cuts the power, and files that never reach the disk are quick to delete.
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(autouse=True)
def isolated_run(tmp_path, monkeypatch):
    """RecBole writes into the working folder, reads sys.argv, and leaves log handlers behind."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["test"])
    # On small data threads gain nothing, and they would fight with those of other test processes.
    torch.set_num_threads(1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    # RecBole measures the CPU load for a whole second after each run.
    monkeypatch.setattr("psutil.cpu_percent", lambda interval: 0.0)
    handlers = logging.getLogger().handlers[:]
    yield
    logging.getLogger().handlers[:] = handlers
    OWN_MODELS.clear()
    OWN_PROTOCOLS.clear()


@pytest.fixture
def toy():
    """Writes the data set `toy` where RecBole looks by default, and returns its rows."""
    rows = planted_ratings()
    write_dataset(rows)
    return rows


@pytest.fixture
def items():
    """Writes the item file of `toy`, and returns its rows."""
    rows = made_up_items()
    write_dataset(rows, suffix="item")
    return rows
