"""Two scores of a pair to one."""

import numpy as np

from recbole_ext.runtime.forms.formulas import sigmoid

# The grid reaches from -32 to 32.
_CELLS, _CELLS_A_UNIT = 2**14, 256


class Fusion:
    """With y_k = scales_k s_k + origins_k, it is y_1 + y_2, or with attention it is

    y_1 + (y_2 - y_1) sigmoid(f_2(s_2) - f_1(s_1) + g . context)
    """

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._arrays = arrays
        both = zip(arrays.get("knots", ()), arrays.get("pieces", ()), strict=True)
        self._logits = [_Piecewise(*each) for each in both]

    def __call__(self, first: np.ndarray, second: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        scales, origins = self._arrays["scales"], self._arrays["origins"]
        own, other = scales[0] * first + origins[0], scales[1] * second + origins[1]
        if not self._logits:
            return own + other
        weights = self._arrays["of_context"]
        logits = self._logits[1](second) - self._logits[0](first) + contexts[..., : len(weights)] @ weights
        return own + (other - own) * sigmoid(logits)


class _Piecewise:
    """A function that is linear between its knots. `pieces` has their slopes, and their offsets."""

    def __init__(self, knots: np.ndarray, pieces: np.ndarray) -> None:
        self._knots, (self._slopes, self._offsets) = knots, pieces
        # Looking in a grid is faster than a search. A cell is unsure if it or a neighbour holds a knot.
        edges = knots.searchsorted((np.arange(-1, _CELLS + 2) - _CELLS // 2) / _CELLS_A_UNIT)
        self._of_cells = np.where(edges[:-3] == edges[3:], edges[:-3], -1)
        self._of_cells[[0, -1]] = -1

    def __call__(self, values: np.ndarray) -> np.ndarray:
        pieces = self._of_cells.take((values * _CELLS_A_UNIT + _CELLS // 2).astype(np.intp), mode="clip")
        unsure = np.flatnonzero(pieces < 0)
        pieces.put(unsure, self._knots.searchsorted(values.take(unsure)))
        return self._slopes.take(pieces, mode="clip") * values + self._offsets.take(pieces, mode="clip")
