"""Boosted trees that reorder the best items of a list. LightGBM grows them, and NumPy reads them."""

import numpy as np

from recbole_ext.common.arrays import Arrays

# The trees reorder so many items of a list.
REORDERED = 60
_CELLS_AT_ONCE = 2**18


def leaf_values(trees: Arrays, values: np.ndarray) -> np.ndarray:
    """[row, tree], for `values` that are [row, signal]."""
    signals, bounds, leaves = (trees[f"tree_{part}"] for part in ("signals", "bounds", "leaves"))
    count, forks = signals.shape
    found, step = np.empty((len(values), count), np.float32), max(1, _CELLS_AT_ONCE // count)
    for start in range(0, len(values), step):
        some = values[start : start + step]
        firsts, nodes = np.arange(len(some))[:, None] * some.shape[1], np.zeros((len(some), count), np.intp)
        for _ in range(forks.bit_length()):
            at = nodes + np.arange(count) * forks
            nodes = 2 * nodes + 1 + (some.take(firsts + signals.take(at)) > bounds.take(at))
        found[start : start + step] = leaves.take(nodes - forks + np.arange(count) * (forks + 1))
    return found


def with_users(values: np.ndarray, of_users: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """What the trees read of each candidate: its signals, its user, and its gap to the best score."""
    facts = np.broadcast_to(of_users[:, None], (*scores.shape, of_users.shape[1]))
    gaps = (scores - scores.max(axis=1, keepdims=True)).clip(min=-100)
    return np.concatenate([values, facts, gaps[..., None]], axis=2, dtype=np.float32)
