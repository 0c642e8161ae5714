"""Search spaces."""

import json
from pathlib import Path
from typing import Any

from recbole_ext import shipped
from recbole_ext.configuration.given import read_user_file
from recbole_ext.configuration.layering import OF_THE_TASK
from recbole_ext.errors import SettingError
from recbole_ext.experiments.entries import Entry
from recbole_ext.models import properties, registry

Space = dict[str, Any]


def space_for(entry: Entry, given: Space | str | Path | None) -> Space:
    """A setting that the user has fixed is taken out of a shipped space."""
    config = entry.config()
    if given is None:
        name = registry.known_name(config.model_class)
        space = properties.search_space(config.model_class) or shipped.section("search", "spaces", name)
        if not space and name != "Pop":
            space = {
                key: value
                for key, value in shipped.section("search", "spaces", "any").items()
                if key in config
            }
        space = {key: value for key, value in space.items() if key not in entry.settings}
    else:
        space = given if isinstance(given, dict) else read_user_file(str(given))
    if not space:
        raise SettingError(
            f"Nothing is left to tune for {config['model']}. Fix fewer settings, or give --space."
        )
    for key, values in space.items():
        if key in OF_THE_TASK or key == "model":
            raise SettingError(
                f"{key} cannot be tuned, because it changes what is scored. Take it out of the space."
            )
        for value in _extremes(key, values):
            for warning in set(entry.with_settings(**{key: value}).config().warnings) - set(config.warnings):
                raise SettingError(f"The search space cannot hold {key}. {warning}")
    # A range from 0 to 1 means a rate, unless the setting is a count.
    return {
        key: {**values, "low": float(values["low"])}
        if isinstance(values, dict) and isinstance(config[key], float)
        else values
        for key, values in space.items()
    }


def suggest_from(space: Space, trial: Any) -> dict[str, Any]:
    settings = {}
    for key, values in space.items():
        if isinstance(values, list):
            # Optuna's storage holds no lists.
            choices = {
                json.dumps(value) if isinstance(value, list | dict) else value: value for value in values
            }
            settings[key] = choices[trial.suggest_categorical(key, list(choices))]
        elif isinstance(values["low"], int) and isinstance(values["high"], int):
            settings[key] = trial.suggest_int(key, **values)
        else:
            settings[key] = float(f"{trial.suggest_float(key, **values):.3g}")
    return settings


def _extremes(key: str, values: Any) -> list[Any]:
    match values:
        case [_, *_] if isinstance(values, list):
            return [values[0], values[-1]]
        case {"low": int() | float() as low, "high": int() | float() as high, **rest} if (
            low <= high and rest.keys() <= {"log"} and (low > 0 or not rest.get("log"))
        ):
            return [low, high]
    raise SettingError(
        f"The search space has {key}: {values!r}. Give a list of choices, or a range such as "
        "{low: 0.001, high: 0.1, log: True}."
    )
