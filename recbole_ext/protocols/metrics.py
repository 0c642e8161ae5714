"""The metrics that a run's settings name."""

from collections.abc import Mapping
from typing import Any

from recbole_ext.common.errors import SettingError, suggest

from recbole.evaluator import metric_types
from recbole.evaluator.register import metric_information
from recbole.utils import EvaluatorType

_TOP_K_INPUTS = {"rec.topk", "rec.items"}


def is_of_rankings(metric: str) -> bool:
    return bool(metric_types[metric.lower()] == EvaluatorType.RANKING)


def metrics_of(settings: Mapping[str, Any]) -> list[str]:
    return [settings["metrics"]] if isinstance(settings["metrics"], str) else settings["metrics"]


def computed_metrics(settings: Mapping[str, Any]) -> list[str]:
    """The names in a run's results."""
    cut_offs = settings["topk"] if isinstance(settings["topk"], list) else [settings["topk"]]
    names = []
    for metric in metrics_of(settings):
        has_cut_off = _TOP_K_INPUTS & {*metric_information[metric.lower()]}
        names += [f"{metric}@{k}" for k in cut_offs] if has_cut_off else [metric]
    return names


def choose_valid_metric(settings: dict[str, Any]) -> None:
    """In place of a default that the run does not compute."""
    computed = computed_metrics(settings)
    if settings["valid_metric"].lower() not in map(str.lower, computed):
        settings["valid_metric"] = computed[0]


def check_cut_off(settings: Mapping[str, Any]) -> None:
    """RecBole finds this out with a KeyError, after the first epoch."""
    valid_metric, computed = settings["valid_metric"], computed_metrics(settings)
    if valid_metric.lower() not in map(str.lower, computed):
        raise SettingError(
            f"valid_metric is {valid_metric!r}, which metrics and topk do not produce. "
            + suggest(valid_metric, computed)
        )
