"""Typed, bounded settings. Their default values are in the property files."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from recbole_ext.errors import SettingError

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]


def is_unset(name: object) -> bool:
    return str(name).lower() in ("none", "~", "")


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def read(cls, values: Mapping[str, Any], origins: Mapping[str, str] | None = None) -> Self:
        """Pick this class's settings out of `values`. `origins` says where each key was set."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            demands = [
                problem["msg"]
                .removeprefix("Input should be ")
                .removeprefix("Value error, ")
                .partition(", unable")[0]
                for problem in error.errors()
                if problem["loc"][0] == key
            ]
            if error.errors()[0]["type"] == "model_type":
                demands = ["a mapping of keys to values"]
            where, value = f" in {origins[key]}" if origins and key in origins else "", values.get(key)
            for inner in error.errors()[0]["loc"][1:2]:
                if isinstance(value, dict) and inner in value:
                    key, value = f"{key}.{inner}", value[inner]
            raise SettingError(f"{key} is {value!r}{where}, but must be {', or '.join(demands)}.") from None
