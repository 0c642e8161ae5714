"""Settles whether a run has a blend, and refuses one that could not be used."""

from recbole_ext.common.errors import SettingError
from recbole_ext.common.settings import Settings
from recbole_ext.models import properties, registry
from recbole_ext.models.blend.choice import LINK_SETTINGS, asks_for_blend, declared_by
from recbole_ext.models.blend.model import Blend, SignalsAlone
from recbole_ext.protocols.draft import Draft
from recbole_ext.protocols.metrics import is_of_rankings, metrics_of

from recbole.utils import ModelType


class _Switch(Settings):
    blend: bool | None = None


def settle(draft: Draft) -> None:
    """The setting `blend` decides for the settings that ask for links, unless the user gave those too."""
    model, settings, name = draft.model, draft.settings, draft.model.__name__
    if not isinstance(properties.own_defaults(model).get("blend", False), bool):
        return
    asked = _Switch.read(settings).blend
    if issubclass(model, SignalsAlone) and asked is (not issubclass(model, Blend)):
        raise SettingError(f"blend is {asked}, but {name} is a blend of signals already. Leave out blend.")
    links = [key for key in LINK_SETTINGS if key in declared_by(model)]
    if asked is not None:
        settings |= {"blend": asked} | {key: asked for key in links if key not in draft.user}
        if links and any(settings[key] for key in links) != asked:
            given = " and ".join(key for key in links if settings[key] != asked)
            raise SettingError(
                f"blend is {asked}, which contradicts {given}={not asked}. Leave out one of them."
            )
    elif asks_for_blend(model, settings) and not issubclass(model, SignalsAlone):
        settings["blend"] = True


def check_it_ranks(draft: Draft) -> None:
    model, settings, name = draft.model, draft.settings, draft.model.__name__
    if not asks_for_blend(model, settings):
        return
    if settings["MODEL_TYPE"] == ModelType.DECISIONTREE:
        raise SettingError(f"{name} cannot rank all items, so it cannot join a blend. Leave out blend.")
    # These keep lists for their saved model, whatever the run scores.
    has_lists = declared_by(model) & {"list_readout", "item_links"}
    if not has_lists and not any(map(is_of_rankings, metrics_of(settings))):
        example = "--protocol=top-n" if registry.predicts_ratings(model) else "--metrics=NDCG"
        raise SettingError(
            f"{name} does not rank in this run, which scores only {', '.join(metrics_of(settings))}, so it "
            f"cannot join a blend. Leave out blend, or score rankings, as with {example}."
        )
