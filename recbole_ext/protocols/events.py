"""The settings that say what the events' kinds, amounts and baskets are."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictStr, field_validator

from recbole_ext.common.errors import SettingError
from recbole_ext.common.settings import Settings, is_unset
from recbole_ext.data.converted import EVENT
from recbole_ext.data.files.listed import may_read
from recbole_ext.data.kinds import plain_kind
from recbole_ext.protocols.draft import Draft
from recbole_ext.protocols.metrics import is_of_rankings, metrics_of

_LARGEST_WEIGHT = 1e6


class _Events(Settings):
    target_events: Annotated[list[str], Field(min_length=1)] | None = None
    WEIGHT_FIELD: StrictStr | None = None
    BASKET_FIELD: StrictStr | None = None

    @field_validator("target_events", mode="before")
    @classmethod
    def _listed(cls, kinds: Any) -> Any:
        kinds = str(kinds).strip("[]").split(",") if isinstance(kinds, str | int) else kinds
        return [plain_kind(kind) for kind in kinds] if isinstance(kinds, list | tuple | set) else kinds


KEYS = {"event_weights", *_Events.model_fields}


def settle(draft: Draft, has_protocol: bool) -> None:
    settings, given = draft.settings, [key for key in sorted(KEYS) if not is_unset(draft.user.get(key))]
    if not has_protocol:
        for key in given:
            raise SettingError(f"{key} needs a protocol. Name one, such as rolling, or leave it out.")
        for key in KEYS:
            settings.pop(key, None)
        return
    settings |= dict(_Events.read({key: settings[key] for key in KEYS if not is_unset(settings.get(key))}))
    usual = "auto" if may_read(settings, "inter", EVENT) or settings["target_events"] else None
    settings["event_weights"] = _weights(settings.get("event_weights", usual))
    if "WEIGHT_FIELD" not in given and not may_read(settings, "inter", settings["WEIGHT_FIELD"]):
        settings["WEIGHT_FIELD"] = None
    if settings["target_events"] and not any(map(is_of_rankings, metrics_of(settings))):
        raise SettingError(
            "target_events says what a list should find, but this run ranks nothing. Add NDCG to metrics."
        )
    if "BASKET_FIELD" in given and settings["eval_args"]["order"] != "TO":
        raise SettingError("BASKET_FIELD needs a split by time. Use --protocol=rolling, or leave it out.")


def _weights(given: Any) -> dict[str, float] | Literal["auto"] | None:
    if is_unset(given) or given == "auto":
        return None if is_unset(given) else "auto"
    if not isinstance(given, dict):
        raise SettingError(
            f"event_weights is {given!r}, but must be auto, or like {{'view': 1, 'purchase': 5}}."
        )
    for kind, weight in given.items():
        if (
            isinstance(weight, bool)
            or not isinstance(weight, int | float)
            or not abs(weight) <= _LARGEST_WEIGHT
        ):
            raise SettingError(
                f"event_weights has {weight!r} for {kind!r}, but a weight must be a number such as 0.5, "
                f"of at most {_LARGEST_WEIGHT:,.0f}."
            )
    if len(set(map(plain_kind, given))) < len(given):
        raise SettingError(f"event_weights names a kind twice, in {', '.join(map(repr, given))}. Keep one.")
    return {plain_kind(kind): float(weight) for kind, weight in given.items()}
