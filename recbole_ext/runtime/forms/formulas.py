"""Small formulas that several forms of rating models use."""

from typing import Any

import numpy as np

from recbole_ext.runtime.histories import History


def seconds_of(history: History, tick: float) -> np.ndarray:
    return np.zeros(len(history.items)) if history.times is None else history.times.astype(float) * tick


def retention(seconds: np.ndarray, k: float, c: float) -> np.ndarray:
    """The forgetting curve f(t) = k / (log10(t)^c + k), where t = 1 + |seconds| / 60 is in minutes."""
    return k / (np.log10(1 + np.abs(seconds) / 60) ** c + k)


def damped_softmax(logits: np.ndarray, damping: np.ndarray | float) -> np.ndarray:
    """e^l / (sum e^l)^damping, along the first axis."""
    weights = np.exp(logits.clip(-30, 30))
    return weights * (weights.sum(axis=0) + 1e-3) ** -damping


def of_fields(arrays: dict[str, Any], user: int) -> np.ndarray | float:
    """What a user's fields add to their vector."""
    if (fields := arrays.get("user_fields")) is None:
        return 0.0
    own = slice(*fields.indptr[user : user + 2])
    return fields.data[own] @ arrays["field_table"][fields.indices[own]]


def dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each pair of rows."""
    return np.einsum("...d,...d->...", first, second)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """In a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * logits)
