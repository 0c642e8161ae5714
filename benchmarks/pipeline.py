"""RecBole's pipeline up to the trainer, for benchmarks that steer the training themselves."""

import sys
from typing import Any, NamedTuple

import recbole_ext  # noqa: F401

from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, get_trainer, init_seed


class Run(NamedTuple):
    trainer: Any
    train: Any
    valid: Any
    test: Any


def prepare(model: str, dataset: str, **settings: Any) -> Run:
    del sys.argv[1:]  # RecBole's Config would read them.
    config = Config(model, dataset, config_dict={"show_progress": False, **settings})
    init_seed(config["seed"], True)
    train, valid, test = data_preparation(config, create_dataset(config))
    init_seed(config["seed"], True)
    network = get_model(model)(config, train.dataset).to(config["device"])
    return Run(get_trainer(config["MODEL_TYPE"], model)(config, network), train, valid, test)
