"""Fits a run's settings to rating prediction, or says why they cannot be fitted."""

from typing import Any

from recbole_ext.errors import SettingError
from recbole_ext.models.cross_domain.base import CrossDomainModel
from recbole_ext.models.rating_model import RatingModel
from recbole_ext.plugin import checks, domains, registry, task_rules
from recbole_ext.protocols import COLD_ITEM, COLD_USER, TEMPORAL, is_sequential

from recbole.evaluator import metric_types
from recbole.utils import EvaluatorType

_METRICS = ("RMSE", "MAE")


def refuse_without_protocol(model: type) -> None:
    if issubclass(model, RatingModel):
        raise SettingError(
            f"{model.__name__} predicts ratings, which RecBole cannot score without a protocol. "
            "Leave the protocol as it is, and set eval_args if you want another split."
        )


def adapt(settings: dict[str, Any], user: dict[str, Any], defaults: dict[str, Any], model: type) -> list[str]:
    """Change `settings` in place, and return warnings."""
    _check_model(settings, model)
    task_rules.require_ratings(settings)
    switched_off = ["threshold", "save_dataset", "save_dataloaders"]
    if registry.predicts_ratings(model):
        # It would overwrite the ratings.
        switched_off.append("train_neg_sample_args")
    if is_sequential(settings) or not registry.predicts_ratings(model):
        switched_off += task_rules.fit_batches(settings, model)
    if is_sequential(settings):
        task_rules.require_times(settings)
    warnings = task_rules.apply(settings, user, list(dict.fromkeys(switched_off)))
    warnings += _choose_metrics(settings, user, model)
    warnings += task_rules.check_split(settings, defaults)
    if settings["protocol"] in (COLD_ITEM, COLD_USER):
        _check_cold_split(settings["eval_args"], settings["protocol"])
    if settings["protocol"] == COLD_USER:
        domains.hold_out_share(settings, user)
    _choose_columns(settings, user, model)
    return warnings


def _check_cold_split(eval_args: dict[str, Any], protocol: str) -> None:
    if "RS" not in eval_args["split"] or eval_args["order"] != "RO" or eval_args["group_by"] == "user":
        raise SettingError(
            f"The protocol {protocol!r} splits the {protocol.removeprefix('cold-')}s at random, so eval_args "
            "can change only their shares, as in {'split': {'RS': [0.8, 0.1, 0.1]}}. Leave out the rest."
        )


def _check_model(settings: dict[str, Any], model: type) -> None:
    temporal, name = settings["protocol"] == TEMPORAL, model.__name__
    if issubclass(model, CrossDomainModel) and settings["protocol"] != COLD_USER:
        raise SettingError(f"{name} reads two domains, so it runs only under --protocol={COLD_USER}.")
    if registry.predicts_ratings(model):
        if is_sequential(settings) and not temporal:
            raise SettingError(
                f"{name} reads histories, so it needs a split by time. Use --protocol={TEMPORAL}."
            )
    elif not (temporal and registry.ranks_items(model)):
        able = [
            other
            for other in registry.MODELS.values()
            if not registry.ranks_items(other)
            and (settings["protocol"] == COLD_USER or not issubclass(other, CrossDomainModel))
        ]
        ranking = f"use --protocol={TEMPORAL} to score its rankings, " * registry.ranks_items(model)
        raise SettingError(
            f"{name} cannot predict ratings, as the protocol {settings['protocol']!r} asks. "
            f"Leave the protocol out, {ranking}or choose {', '.join(other.__name__ for other in able)}, "
            "NeuMF, or a context-aware model of RecBole's, such as FM or DeepFM."
        )


def _choose_metrics(settings: dict[str, Any], user: dict[str, Any], model: type) -> list[str]:
    asked = checks.metrics_of(settings)
    ranking = [metric for metric in asked if metric_types[metric.lower()] == EvaluatorType.RANKING]
    temporal = settings["protocol"] == TEMPORAL
    for metric in asked:
        if metric.upper() not in _METRICS and not (temporal and metric in ranking):
            raise SettingError(
                f"The protocol {settings['protocol']!r} scores ratings, so metrics cannot hold {metric!r}. "
                f"Leave out metrics and valid_metric, or choose from {', '.join(_METRICS)}"
                + (" and ranking metrics such as NDCG." if temporal else ".")
            )
    warnings = []
    if not registry.predicts_ratings(model):
        if not ranking or str(user.get("valid_metric")).upper() in _METRICS:
            raise SettingError(
                f"{model.__name__} only ranks, so it needs ranking metrics, such as NDCG@10. "
                "Leave out metrics and valid_metric."
            )
        settings["metrics"] = ranking
        if "metrics" in user and ranking != asked:
            warnings.append(f"{model.__name__} only ranks, so no error of ratings is reported.")
    computed = checks.computed_metrics(settings)
    if "valid_metric" not in user and settings["valid_metric"].lower() not in map(str.lower, computed):
        settings["valid_metric"] = computed[0]
    checks.check_cut_off(settings)
    return warnings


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
