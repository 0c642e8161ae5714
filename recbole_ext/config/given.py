"""The settings that a user gives."""

import json
from typing import Any

import yaml

from recbole_ext.common.errors import SettingError

from recbole.config import Config


def config_for(settings: dict[str, Any], files: list[str] | None = None) -> Config:
    """A Config of these settings alone. RecBole's would read the command line too."""
    config = object.__new__(Config)
    config._load_cmd_line = dict
    Config.__init__(config, config_file_list=files, config_dict=settings)
    del config._load_cmd_line
    return config


def as_read(settings: dict[str, Any]) -> dict[str, Any]:
    """With the text of command-line values turned into numbers, lists and the like."""
    return object.__new__(Config)._convert_config_dict(settings)


def read_user_file(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            # RecBole's Config teaches this loader to read 1e-3 as a number.
            settings = yaml.load(file, Loader=yaml.FullLoader) or {}
    except OSError as error:
        raise SettingError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise SettingError(f"Correct the YAML in {path}: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise SettingError(f"The config file {path} must hold lines of the form `key: value`.")
    check_keys(settings, path)
    try:
        json.dumps(settings, skipkeys=True, default=str)
    except ValueError:
        raise SettingError(f"A value in {path} holds itself. Remove that alias.") from None
    return settings


def check_keys(settings: dict[Any, Any], origin: str) -> None:
    """YAML reads the likes of `2021:`, `on:` and `null:` as a number, a truth value or nothing."""
    for key in settings:
        if not isinstance(key, str):
            raise SettingError(
                f"{origin} has the key {key!r}, but a setting's name is a word. Correct or remove it."
            )
