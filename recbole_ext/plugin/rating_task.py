"""Fits a run's settings to rating prediction, or says why they cannot be fitted."""

from typing import Any

from recbole_ext.errors import SettingError, suggest
from recbole_ext.models.rating_model import RatingModel
from recbole_ext.plugin import checks, registry, task_rules

_METRICS = ("RMSE", "MAE")

# Each would overwrite the ratings, or bring back data that were prepared with other settings.
_SWITCHED_OFF = ("threshold", "train_neg_sample_args", "save_dataset", "save_dataloaders")


def refuse_without_protocol(model: type) -> None:
    if issubclass(model, RatingModel):
        raise SettingError(
            f"{model.__name__} predicts ratings, which RecBole cannot score without a protocol. "
            "Use --protocol=rating, with eval_args if you want another split."
        )


def adapt(settings: dict[str, Any], user: dict[str, Any], defaults: dict[str, Any], model: type) -> list[str]:
    """Change `settings` in place, and return warnings."""
    if not registry.predicts_ratings(model):
        ours = [name for name, other in registry.MODELS.items() if registry.predicts_ratings(other)]
        raise SettingError(
            f"{model.__name__} cannot predict ratings, as the protocol {settings['protocol']!r} asks. "
            f"Leave the protocol out, or choose {', '.join(ours)}, NeuMF, "
            "or a context-aware model of RecBole's, such as FM or DeepFM."
        )
    warnings = task_rules.apply(settings, defaults, _SWITCHED_OFF)
    _check_metrics(settings, user)
    warnings += task_rules.check_split(settings, defaults)
    _choose_columns(settings, user, model)
    return warnings


def _check_metrics(settings: dict[str, Any], user: dict[str, Any]) -> None:
    metrics = checks.metrics_of(settings)
    for metric in metrics:
        if metric.upper() not in _METRICS:
            raise SettingError(
                f"The protocol {settings['protocol']!r} scores ratings, so metrics cannot hold {metric!r}. "
                f"Leave out metrics and valid_metric, or choose from {', '.join(_METRICS)}."
            )
    if settings["valid_metric"].upper() not in map(str.upper, metrics):
        if "valid_metric" in user:
            raise SettingError(
                f"valid_metric is {user['valid_metric']!r}, which is not among the metrics. "
                + suggest(user["valid_metric"], metrics)
            )
        settings["valid_metric"] = metrics[0]


def _choose_columns(settings: dict[str, Any], user: dict[str, Any], model: type) -> None:
    rating, time = settings["RATING_FIELD"], settings["TIME_FIELD"]
    task_rules.reserve_fields(settings, rating, time)
    if settings["LABEL_FIELD"] == rating:
        # The label may be rescaled for the model, while the rating must stay as it is.
        settings["LABEL_FIELD"] = f"{rating}_label"
    if settings["load_col"] is None:
        return

    asked = user.get("load_col") or {}
    # RecBole loads ML-100K's user and item files for every context-aware model, but ours read neither.
    columns = dict(asked if issubclass(model, RatingModel) else settings["load_col"])
    needed = [settings["USER_ID_FIELD"], settings["ITEM_ID_FIELD"], rating]
    if time and ("inter" not in asked or settings["eval_args"]["order"] == "TO"):
        needed.append(time)
    if asked.get("inter") != "*":
        columns["inter"] = list(dict.fromkeys([*needed, *(asked.get("inter") or [])]))
    settings["load_col"] = columns
