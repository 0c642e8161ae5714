"""Whether a run has a blend, and what it is then called."""

from collections.abc import Mapping
from typing import Any

from recbole_ext.models.base import Model
from recbole_ext.models.blend.model import SignalsAlone

from recbole.config import Config

# The settings of the papers' models that ask for some of a blend's signals.
LINK_SETTINGS = ("item_links", "attribute_links")


def declared_by(model: type) -> set[str]:
    """A user's class may mean something else by a setting of the same name."""
    return set(model.settings_class.model_fields) if issubclass(model, Model) else set()


def asks_for_blend(model: type, settings: Mapping[str, Any]) -> bool:
    if issubclass(model, SignalsAlone):
        return True
    if settings.get("blend") is not None:
        return settings["blend"] is True
    declared = declared_by(model)
    if "separate_read_outs" in declared and not settings["separate_read_outs"]:
        # One score is then both the rating and the order.
        return False
    if "branches" in declared and settings["branches"] == "time":
        declared.discard("attribute_links")
    if settings.get("list_size"):
        # A model that was stored before it had a ranking head takes its lists from a blend.
        declared.discard("list_readout")
    return any(settings[key] for key in declared & {"list_readout", *LINK_SETTINGS})


def has_blend(config: Config) -> bool:
    return asks_for_blend(config.model_class, config.final_config_dict)


def label_of(config: Config) -> str:
    """The name that its scores belong to."""
    is_added = has_blend(config) and not issubclass(config.model_class, SignalsAlone)
    return f"{config['model']}+Blend" if is_added else str(config["model"])
