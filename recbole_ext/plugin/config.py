"""Puts the plugin's layers of settings into RecBole's Config."""

import re
from contextlib import suppress
from copy import deepcopy
from logging import getLogger
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

from recbole_ext.common.errors import SettingError
from recbole_ext.config.given import check_keys, read_user_file
from recbole_ext.config.layering import find_model_and_dataset, layer_settings
from recbole_ext.data import converted
from recbole_ext.data.files.atomic import folder_of
from recbole_ext.models import properties, registry
from recbole_ext.plugin.patching import Function, around
from recbole_ext.protocols import registry as protocols
from recbole_ext.protocols.metrics import metrics_of

from recbole.config import Config

# RecBole would evaluate these as Python, so that the folder 2024/11 became a number.
_TEXT_KEYS = {"model", "dataset", "protocol", "preset", "data_path", "checkpoint_dir", "results_dir"}
_TEXT_KEYS |= {"text_field", "word_vectors", "source_dataset", "resume", "valid_from", "test_from"}


def install() -> None:
    around(Config, "_convert_config_dict")(_parse_values)
    around(Config, "_load_config_files")(_read_user_files)
    around(Config, "_get_model_and_dataset")(_find_model_and_dataset)
    around(Config, "_get_final_config_dict")(_layer_settings)
    around(Config, "_set_default_parameters")(_complete)
    around(Config, "_load_internal_config_dict")(_load_defaults_of_base)
    Config.__getstate__, Config.__setstate__ = _state_of, _restore


def _parse_values(original: Function, config: Config, values: dict[str, Any]) -> dict[str, Any]:
    """As RecBole does, but names and paths stay text and the caller's dict is left alone."""
    check_keys(values, "The config")
    parsed: dict[str, Any] = {}
    for key, value in values.items():
        if key == "protocol" and isinstance(value, type):
            parsed[key] = protocols.adopt(value)
        elif isinstance(value, Path):
            parsed[key] = str(value)
        elif key == "metrics" and isinstance(value, str) and re.fullmatch(r"\[[\w, ]+\]|\w+(, ?\w+)+", value):
            # A shell takes the quotes out of ['NDCG','Hit'].
            parsed[key] = re.findall(r"\w+", value)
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


def _load_defaults_of_base(
    original: Function, config: Config, model: str, model_class: type, dataset: str
) -> None:
    original(config, registry.known_name(model_class), model_class, dataset)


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


class _OwnClass:
    """Pickle finds a class by its module, which one from a notebook or from --models_from does not have."""

    def __init__(self, model: type) -> None:
        self.model = model

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_own_class, (self.model.__module__, self.model.__qualname__)


def _find_own_class(module: str, path: str) -> type:
    """Checkpoints name this function, so it must stay here."""
    name = path.rpartition(".")[2]
    try:
        model = registry.OWN_MODELS.get(name) or resolve_name(f"{module}:{path}")
    except (ImportError, AttributeError, ValueError):
        raise registry.not_registered(name, "The checkpoint") from None
    with suppress(SettingError):
        registry.adopt(model)
    return model


def _state_of(config: Config) -> dict[str, Any]:
    state = dict(vars(config))
    if "model_class" in state and not registry.is_built_in(state["model_class"]):
        state["model_class"] = _OwnClass(state["model_class"])
        for key in {"variable_config_dict", "external_config_dict"} & state.keys():
            state[key] = state[key] | ({"model": config["model"]} if "model" in state[key] else {})
    return state


def _restore(config: Config, state: dict[str, Any]) -> None:
    vars(config).update(state)
    if isinstance(config.model_class, _OwnClass):
        config.model_class = config.model_class.model
    properties.complete_stored(config.model_class, config.final_config_dict)
