"""Typed, bounded settings. Their default values are in the property files."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from recbole_ext.common.errors import SettingError

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
# What the setting `targets` may be.
PERIOD, NEXT_VISIT, EACH_EVENT = "period", "next-visit", "each-event"
# From this share of the rows on, repeats count.
MANY_REPEATS = 0.05


def is_unset(name: object) -> bool:
    return str(name).lower() in ("none", "~", "")


def excludes_seen(config: Any) -> bool:
    """Whether a user's own items are kept out of rankings and lists. They are, unless the user says no."""
    return config["exclude_seen"] is not False


def has_own_data(config: Any) -> bool:
    """Whether the run has the plugin's data sets and trainer, and not RecBole's own."""
    return bool(config["protocol"] or config["all_positions"] or config["tested_as"])


def _demand_in(message: str) -> str:
    return message.removeprefix("Input should be ").removeprefix("Value error, ").partition(", unable")[0]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def read(cls, values: Mapping[str, Any], origins: Mapping[str, str] | None = None) -> Self:
        """Pick this class's settings out of `values`. `origins` says where each key was set."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = str(first["loc"][0])
            demands = [_demand_in(each["msg"]) for each in error.errors() if each["loc"][0] == key]
            if first["type"] == "model_type":
                demands = ["a mapping of keys to values"]
            where, value = f" in {origins[key]}" if origins and key in origins else "", values.get(key)
            for inner in first["loc"][1:2]:
                if isinstance(value, dict) and inner in value:
                    key, value = f"{key}.{inner}", value[inner]
            raise SettingError(f"{key} is {value!r}{where}, but must be {', or '.join(demands)}.") from None
