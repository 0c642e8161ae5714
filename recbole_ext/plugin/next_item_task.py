"""Fits a run's settings to next-item ranking and to training on all positions, or says why it cannot."""

from typing import Any

from recbole_ext.errors import SettingError
from recbole_ext.models.rating_model import RatingModel
from recbole_ext.models.sequential.all_positions import ALL_POSITIONS
from recbole_ext.models.window_model import WindowModel
from recbole_ext.plugin import checks, registry, task_rules
from recbole_ext.settings import Settings

from recbole.evaluator import metric_types
from recbole.utils import EvaluatorType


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
    if not registry.ranks_items(model):
        raise SettingError(
            f"{model.__name__} cannot rank next items, as the protocol {settings['protocol']!r} asks. "
            "Leave the protocol out, or choose a sequential or general model, such as ITFR, SASRec or Pop."
        )
    if settings["benchmark_filename"]:
        raise SettingError(
            f"Files that are already split cannot be used {task_rules.occasion(settings)}. "
            "Join them into one .inter file with timestamps, and leave out benchmark_filename."
        )
    task_rules.require_times(settings)
    switched_off = ["save_dataset", "save_dataloaders", *task_rules.fit_batches(settings, model)]
    exact = [settings["TIME_FIELD"]]
    if issubclass(model, RatingModel):
        task_rules.require_ratings(settings)
        switched_off.append("threshold")
        exact.append(settings["RATING_FIELD"])
    warnings = task_rules.apply(settings, user, switched_off)
    task_rules.reserve_fields(settings, *exact)
    _load_columns(settings, user, exact)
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


def _load_columns(settings: dict[str, Any], user: dict[str, Any], fields: list[str]) -> None:
    columns = settings["load_col"]
    if columns is None or columns.get("inter") == "*":
        return
    needed = [settings["USER_ID_FIELD"], settings["ITEM_ID_FIELD"], *fields]
    listed = columns.get("inter") or []
    if "inter" not in (user.get("load_col") or {}):
        # RecBole's default names these two, whatever the fields are called.
        listed = [field for field in listed if field not in ("user_id", "item_id")]
    columns["inter"] = list(dict.fromkeys([*needed, *listed]))
