"""Boosted trees that reorder the best items of a list. LightGBM grows them, and NumPy reads them."""

import numpy as np

from recbole_ext.common.arrays import Arrays

# The trees reorder so many items of a list.
REORDERED = 60
_CELLS_AT_ONCE = 2**16


class Trees:
    """Every distinct question is put to every row, which in NumPy is faster than following paths."""

    def __init__(self, arrays: Arrays) -> None:
        signals, bounds, self._leaves = (arrays[f"tree_{part}"] for part in ("signals", "bounds", "leaves"))
        count, forks = signals.shape
        # A float32 exceeds a bound just if it exceeds that bound rounded down.
        single = bounds.clip(max=np.finfo(np.float32).max).astype(np.float32)
        single = np.where(single > bounds, np.nextafter(single, np.float32(-np.inf)), single)
        pairs = np.column_stack([signals.ravel(), single.ravel()])
        questions, asked = np.unique(pairs, return_inverse=True, axis=0)
        self._signals, self._bounds = questions[:, 0].astype(np.intp), questions[:, 1:].astype(np.float32)
        self._asked = asked.reshape(count, forks).T[_in_preorder(0, forks)]
        self._first_leaves = np.arange(count)[:, None] * (forks + 1)

    def leaf_values(self, values: np.ndarray) -> np.ndarray:
        """[tree, row], for `values` that are [row, signal]."""
        step = max(1, _CELLS_AT_ONCE // len(self._leaves))
        return np.hstack([self._of(values[start : start + step]) for start in range(0, len(values), step)])

    def _of(self, values: np.ndarray) -> np.ndarray:
        answers = (
            (values.T.take(self._signals, axis=0) > self._bounds).view(np.uint8).take(self._asked, axis=0)
        )
        leaves = answers[0]
        while half := len(answers) // 2:
            # The root's answer keeps those of one subtree.
            left, right = answers[1 : half + 1], answers[half + 1 :]
            answers = left ^ ((left ^ right) & answers[0])
            leaves = leaves + leaves + answers[0]
        return self._leaves.take(self._first_leaves + leaves)


def _in_preorder(node: int, forks: int) -> list[int]:
    if node >= forks:
        return []
    return [node, *_in_preorder(2 * node + 1, forks), *_in_preorder(2 * node + 2, forks)]


def with_users(values: np.ndarray, of_users: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """What the trees read of each candidate: its signals, its user, and its gap to the best score."""
    facts = of_users[:, None].repeat(scores.shape[1], axis=1)
    gaps = np.maximum(scores - scores.max(axis=1, keepdims=True), -100)
    return np.concatenate([values, facts, gaps[..., None]], axis=2, dtype=np.float32)
