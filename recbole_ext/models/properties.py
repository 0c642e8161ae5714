"""What a model declares, in its property file or in its class. It starts from the models that it extends."""

from copy import deepcopy
from typing import Any

from recbole_ext.common import shipped
from recbole_ext.models.all_positions import ALL_POSITIONS
from recbole_ext.models.base import Model

SECTIONS = ("presets", "search_space", "legacy_defaults")


def defaults(model: type, all_positions: bool) -> dict[str, Any]:
    merged = shipped.merge(*[shipped.read("model", "AllPositions")] * all_positions, *_declarations(model))
    return {key: value for key, value in merged.items() if key not in SECTIONS}


def own_defaults(model: type) -> dict[str, Any]:
    """The defaults that the user's classes declare."""
    return shipped.merge(*(vars(base).get("defaults", {}) for base in reversed(model.__mro__)))


def presets(model: type, all_positions: bool) -> dict[str, dict[str, Any]]:
    fast = [fast for plain, fast in ALL_POSITIONS.items() if all_positions and issubclass(model, plain)]
    files = [*map(_declared_by, fast), *_declarations(model)]
    return shipped.merge(*(file.get("presets", {}) for file in files))


def search_space(model: type) -> dict[str, Any] | None:
    """The space of the nearest model that has one."""
    return next((file["search_space"] for file in _declarations(model)[::-1] if "search_space" in file), None)


def legacy_defaults(model: type) -> dict[str, Any]:
    """For each setting that the model gained later, the value that gives its earlier behaviour."""
    return shipped.merge(*(file.get("legacy_defaults", {}) for file in _declarations(model)))


def complete_stored(model: type, stored: dict[str, Any]) -> None:
    """Add the settings that did not exist yet when a model or a checkpoint was stored."""
    for key, value in (defaults(model, bool(stored.get("all_positions"))) | legacy_defaults(model)).items():
        # A run with no protocol stores none.
        if key != "protocol":
            stored.setdefault(key, value)


def _declarations(model: type) -> list[dict[str, Any]]:
    # A user's class may mean something else by `parts`.
    parts = getattr(model, "parts", ()) if issubclass(model, Model) else ()
    return [_declared_by(base) for part in (*parts, model) for base in reversed(part.__mro__)]


def _declared_by(base: type) -> dict[str, Any]:
    if base.__module__.startswith("recbole_ext."):
        return shipped.read("model", base.__name__)
    own = vars(base)
    return deepcopy({**own.get("defaults", {}), **{key: own[key] for key in SECTIONS if key in own}})
