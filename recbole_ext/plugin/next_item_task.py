"""Fits a run's settings to next-item ranking and to training on all positions, or says why it cannot."""

from typing import Any

from recbole_ext.errors import SettingError
from recbole_ext.models.sequential.all_positions import ALL_POSITIONS
from recbole_ext.models.window_model import WindowModel, WindowSettings
from recbole_ext.plugin import checks, task_rules
from recbole_ext.settings import Settings

from recbole.evaluator import metric_types
from recbole.utils import EvaluatorType, ModelType

_CAN_RANK = (ModelType.SEQUENTIAL, ModelType.GENERAL, ModelType.TRADITIONAL)


class _Switch(Settings):
    all_positions: bool | None = None


def trains_on_all_positions(user: dict[str, Any], model: type) -> bool:
    asked = bool(_Switch.read(user).all_positions)
    if issubclass(model, WindowModel):
        return True
    if asked and model not in ALL_POSITIONS:
        able = " and ".join(plain.__name__ for plain in ALL_POSITIONS)
        raise SettingError(f"all_positions is for {able}. Leave it out for {model.__name__}.")
    return asked


def adapt(settings: dict[str, Any], user: dict[str, Any], defaults: dict[str, Any], model: type) -> list[str]:
    """Change `settings` in place, and return warnings."""
    if settings["MODEL_TYPE"] not in _CAN_RANK:
        raise SettingError(
            f"{model.__name__} cannot rank next items, as the protocol {settings['protocol']!r} asks. "
            "Leave the protocol out, or choose a sequential or general model, such as ITFR, SASRec or Pop."
        )
    if settings["benchmark_filename"]:
        raise SettingError(
            f"Files that are already split cannot be used {task_rules.occasion(settings)}. "
            "Join them into one .inter file with timestamps, and leave out benchmark_filename."
        )
    if not settings["TIME_FIELD"]:
        raise SettingError(
            "TIME_FIELD is empty, but histories are ordered by time. Name the field of the times."
        )
    switched_off = ["save_dataset", "save_dataloaders"]
    if settings.get("all_positions"):
        settings.update(WindowSettings.read(settings))
        # The losses draw their own negatives, and a window has no single target to transform.
        switched_off += ["train_neg_sample_args", "transform"]
    elif settings["train_batch_size"] == "auto":
        raise SettingError(f"train_batch_size cannot be 'auto' for {model.__name__} here. Give a number.")
    warnings = task_rules.apply(settings, defaults, switched_off)
    task_rules.reserve_fields(settings, settings["TIME_FIELD"])
    _load_times(settings, user)
    if settings.get("protocol"):
        _check_metrics(settings)
        if settings["eval_args"]["mode"] not in ("full", {"valid": "full", "test": "full"}):
            warnings.append(
                "The mode of eval_args is ignored: next-item ranks all items, and next-item-100 a sample."
            )
        warnings += task_rules.check_split(settings, defaults)
    elif user.get("eval_args", {}).get("order") == "TO":
        # RecBole does not merge these by key, and the rows must be the ones that it gives.
        settings["eval_args"] = dict(user["eval_args"])
    if settings["eval_step"] > 0:
        checks.check_cut_off(settings)
    return warnings


def _check_metrics(settings: dict[str, Any]) -> None:
    for metric in checks.metrics_of(settings):
        if metric_types[metric.lower()] != EvaluatorType.RANKING:
            raise SettingError(
                f"The protocol {settings['protocol']!r} scores rankings, so metrics cannot hold {metric!r}. "
                "Leave out metrics and valid_metric, or choose from Recall, NDCG, MRR, Hit and the like."
            )


def _load_times(settings: dict[str, Any], user: dict[str, Any]) -> None:
    columns = settings["load_col"]
    if columns is None or columns.get("inter") == "*":
        return
    needed = [settings[key] for key in ("USER_ID_FIELD", "ITEM_ID_FIELD", "TIME_FIELD")]
    listed = columns.get("inter") or []
    if "inter" not in (user.get("load_col") or {}):
        # RecBole's default names these two, whatever the fields are called.
        listed = [field for field in listed if field not in ("user_id", "item_id")]
    columns["inter"] = list(dict.fromkeys([*needed, *listed]))
