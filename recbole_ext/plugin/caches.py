"""Keeps RecBole's caches and checkpoints from outliving the files that they were made from."""

from logging import getLogger
from typing import Any

from recbole_ext.common.settings import has_own_data
from recbole_ext.data.datasets.fingerprint import check_same_ids, file_stamp, id_numbering
from recbole_ext.plugin.patching import Function, around

from recbole.config import Config
from recbole.data import utils as data_utils
from recbole.utils import dataset_arguments


def install() -> None:
    around(data_utils, "create_dataset")(_create_dataset)
    around(data_utils, "load_split_dataloaders")(_load_loaders)
    # RecBole reuses a cached data set when these settings agree.
    dataset_arguments.extend(["protocol", "all_positions", "tested_as", "linked_items_only"])


def _is_stale(dataset: Any, config: Config) -> bool:
    """A cache whose files are gone is all that there is."""
    stamp = file_stamp(config)
    if is_stale := bool(stamp) and stamp != getattr(dataset, "file_stamp", None):
        getLogger().warning(f"The files of {config['dataset']} have changed, so its cache is not used.")
    return is_stale


def _create_dataset(original: Function, config: Config) -> Any:
    dataset = original(config)
    if dataset.config is not config and _is_stale(dataset, config):
        dataset = type(dataset)(config)
        if config["save_dataset"]:
            dataset.save()
    # The plugin's data sets have a stricter check, of the split.
    if not has_own_data(config):
        config.id_numbering = id_numbering(dataset)
        check_same_ids(config, config.id_numbering)
    return dataset


def _load_loaders(original: Function, config: Config) -> Any:
    loaders = original(config)
    return None if loaders is None or _is_stale(loaders[0]._dataset, config) else loaders
