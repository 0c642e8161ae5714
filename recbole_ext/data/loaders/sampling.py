"""The sampled candidates of a protocol, which `uniN` or `popN` in the mode of `eval_args` ask for."""

import re
from typing import Any, NamedTuple

import numpy as np


class Sampling(NamedTuple):
    """`negatives` are drawn for each target. With none, all items are ranked."""

    negatives: int = 0
    by_popularity: bool = False


def sampling_in(mode: object) -> Sampling:
    found = re.fullmatch(r"(uni|pop)([1-9]\d*)", str(mode))
    return Sampling(int(found[2]), found[1] == "pop") if found else Sampling()


def modes_in(eval_args: Any) -> list[Any]:
    """The one mode, or one for each phase. Empty if the settings name none."""
    mode = eval_args.get("mode") if isinstance(eval_args, dict) else None
    return list(mode.values()) if isinstance(mode, dict) else [] if mode is None else [mode]


def is_sampled(eval_args: Any) -> bool:
    return any(sampling_in(mode).negatives for mode in modes_in(eval_args))


def sampling_of(part: Any) -> Sampling:
    asked = sampling_in(part.config["eval_args"]["mode"].get(part.phase))
    return asked if asked.negatives else Sampling(part.protocol.negatives)


def draw(random: np.random.Generator, weights: np.ndarray, count: int) -> np.ndarray:
    """Distinct items, each next one drawn by its weight. If too few have a weight, all of those."""
    items = np.flatnonzero(weights)
    if len(items) <= count:
        return items
    return items[np.argpartition(random.exponential(size=len(items)) / weights[items], count)[:count]]
