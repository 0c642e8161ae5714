"""Puts the plugin's layers of settings into RecBole's Config."""

from copy import deepcopy
from logging import getLogger
from pathlib import Path
from typing import Any

from recbole_ext import converted
from recbole_ext.configuration.given import read_user_file
from recbole_ext.configuration.layering import find_model_and_dataset, layer_settings
from recbole_ext.data.files.atomic import folder_of
from recbole_ext.errors import SettingError
from recbole_ext.patching import Function, around
from recbole_ext.protocols.metrics import metrics_of

from recbole.config import Config

# RecBole would evaluate these as Python, so that the folder 2024/11 became a number.
_TEXT_KEYS = {"model", "dataset", "protocol", "preset", "data_path", "checkpoint_dir", "results_dir"}
_TEXT_KEYS |= {"text_field", "word_vectors", "source_dataset", "resume"}


def install() -> None:
    around(Config, "_convert_config_dict")(_parse_values)
    around(Config, "_load_config_files")(_read_user_files)
    around(Config, "_get_model_and_dataset")(_find_model_and_dataset)
    around(Config, "_get_final_config_dict")(_layer_settings)
    around(Config, "_set_default_parameters")(_complete)


def _parse_values(original: Function, config: Config, values: dict[str, Any]) -> dict[str, Any]:
    """As RecBole does, but names and paths stay text and the caller's dict is left alone."""
    parsed = {}
    for key, value in values.items():
        if isinstance(value, Path):
            parsed[key] = str(value)
        elif key in _TEXT_KEYS and not str(value).startswith(("'", '"')):
            parsed[key] = value
        else:
            try:
                parsed |= original(config, {key: deepcopy(value) if isinstance(value, dict) else value})
            except (ArithmeticError, AttributeError, LookupError, ValueError):
                parsed[key] = value
    return parsed


def _read_user_files(original: Function, config: Config, file_list: list[str] | None) -> dict[str, Any]:
    if isinstance(file_list, str | Path):
        raise SettingError(f"config_file_list must be a list of files: write [{str(file_list)!r}].")
    config.user_files = [(str(path), read_user_file(path)) for path in file_list or []]
    return {key: value for _, settings in config.user_files for key, value in settings.items()}


def _find_model_and_dataset(original: Function, config: Config, model: Any, dataset: Any) -> Any:
    return original(config, *find_model_and_dataset(config, model, dataset))


def _layer_settings(original: Function, config: Config) -> dict[str, Any]:
    draft = layer_settings(config)
    config.warnings = draft.warnings
    for warning in config.warnings:
        getLogger().warning(warning)
    return draft.settings


def _complete(original: Function, config: Config) -> None:
    settings = config.final_config_dict
    folder, metrics = folder_of(config.dataset, settings["data_path"]), metrics_of(settings)
    if settings.get("protocol"):
        # RecBole refuses to mix the kinds of metric, so it is shown the first alone.
        settings["metrics"] = metrics[:1]
    original(config)
    settings["metrics"] = metrics
    if converted.FORMAT_KEY in settings:
        # RecBole would take its own ML-100K.
        settings["data_path"] = str(folder)
