"""Fits a run's settings to rating prediction, or says why they cannot be fitted."""

from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt, field_validator

from recbole_ext.errors import SettingError, suggest
from recbole_ext.models.rating_model import RatingModel
from recbole_ext.plugin import registry
from recbole_ext.settings import Settings

_METRICS = ("RMSE", "MAE")

# Each would overwrite the ratings, or bring back data that were prepared with other settings.
_SWITCHED_OFF = ("threshold", "train_neg_sample_args", "save_dataset", "save_dataloaders")


class _Training(Settings):
    epochs: PositiveInt
    learning_rate: PositiveFloat
    learner: Literal["adam", "adamw", "sgd", "adagrad", "rmsprop"]
    time_unit: Literal["auto", "d", "s", "ms", "us", "ns"]

    @field_validator("learner", mode="before")
    @classmethod
    def _any_case(cls, name: object) -> str:
        return str(name).lower()


class _Order(Settings):
    order: Literal["RO", "TO"]
    group_by: Literal["user", "none", "None"] | None


def refuse_without_protocol(model: type) -> None:
    if issubclass(model, RatingModel):
        raise SettingError(
            f"{model.__name__} predicts ratings, which RecBole cannot score without a protocol. "
            "Use --protocol=rating, with eval_args if you want another split."
        )


def adapt(settings: dict[str, Any], user: dict[str, Any], defaults: dict[str, Any], model: type) -> list[str]:
    """Change `settings` in place, and return warnings."""
    if not registry.predicts_ratings(model):
        raise SettingError(
            f"{model.__name__} cannot predict ratings, as the protocol {settings['protocol']!r} asks. "
            f"Leave the protocol out, or choose {', '.join(registry.MODELS)}, NeuMF, "
            "or a context-aware model of RecBole's, such as FM or DeepFM."
        )
    if "local_rank" in settings:
        raise SettingError(f"The protocol {settings['protocol']!r} runs in one process. Leave out nproc.")
    _Training.read(settings)
    _check_metrics(settings, user)
    warnings = _check_split(settings, defaults)
    _choose_columns(settings, user, model)
    for key in _SWITCHED_OFF:
        if settings[key]:
            warnings.append(f"{key} is ignored under the protocol {settings['protocol']!r}.")
        settings[key] = defaults[key]
    if not settings["use_gpu"]:
        settings["gpu_id"] = ""
    return warnings


def _check_metrics(settings: dict[str, Any], user: dict[str, Any]) -> None:
    metrics = [settings["metrics"]] if isinstance(settings["metrics"], str) else settings["metrics"]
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


def _check_split(settings: dict[str, Any], defaults: dict[str, Any]) -> list[str]:
    eval_args, standard = settings["eval_args"], defaults["eval_args"]
    for key in eval_args.keys() - standard.keys():
        raise SettingError(f"eval_args has no key {key!r}. {suggest(key, standard)}")
    _Order.read(eval_args, dict.fromkeys(eval_args, "eval_args"))
    if standard["order"] == "TO" != eval_args["order"]:
        raise SettingError(
            f"The protocol {settings['protocol']!r} splits by time, but eval_args has order: RO. "
            "Leave out eval_args, or use the protocol 'rating'."
        )
    if not _can_train_and_test(eval_args["split"]):
        raise SettingError(
            f"split is {eval_args['split']!r} in eval_args, but must name one method and leave rows "
            "for training and for testing, like {'RS': [0.8, 0.1, 0.1]} or {'LS': 'valid_and_test'}."
        )
    eval_args["mode"] = standard["mode"]
    if any(str(eval_args[key]).lower() != str(standard[key]).lower() for key in standard):
        return [
            f"eval_args changes the split of the protocol {settings['protocol']!r}. "
            "Compare these results only with others that have the same split fingerprint."
        ]
    return []


def _can_train_and_test(split: object) -> bool:
    match split:
        case {"RS": [int() | float() as train, int() | float() as valid, int() | float() as test], **rest}:
            return not rest and train > 0 and valid >= 0 and test > 0
        case {"LS": "valid_and_test" | "test_only", **rest}:
            return not rest
    return False


def _choose_columns(settings: dict[str, Any], user: dict[str, Any], model: type) -> None:
    rating, time = settings["RATING_FIELD"], settings["TIME_FIELD"]
    for field in {rating, time} & set(settings["numerical_features"] or []):
        raise SettingError(
            f"The protocol {settings['protocol']!r} keeps {field!r} for itself. "
            "Take it out of numerical_features."
        )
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
