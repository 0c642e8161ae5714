"""What a model's property files declare. A model starts from the files of those that it extends or holds."""

from typing import Any

from recbole_ext import shipped
from recbole_ext.models.all_positions import ALL_POSITIONS

_SECTIONS = ("presets", "search_space")


def defaults(model: type, all_positions: bool) -> dict[str, Any]:
    merged = shipped.merge(*[shipped.read("model", "AllPositions")] * all_positions, *_files(model))
    return {key: value for key, value in merged.items() if key not in _SECTIONS}


def presets(model: type, all_positions: bool) -> dict[str, dict[str, Any]]:
    fast = (
        [shipped.read("model", ALL_POSITIONS[model].__name__)]
        if all_positions and model in ALL_POSITIONS
        else []
    )
    return shipped.merge(*(file.get("presets", {}) for file in [*_files(model), *fast]))


def search_space(model: type) -> dict[str, Any] | None:
    """The space of the nearest model that has one."""
    return next((file["search_space"] for file in _files(model)[::-1] if "search_space" in file), None)


def _files(model: type) -> list[dict[str, Any]]:
    bases = [base for part in (*getattr(model, "parts", ()), model) for base in reversed(part.__mro__)]
    return [
        shipped.read("model", base.__name__) for base in bases if base.__module__.startswith("recbole_ext.")
    ]
