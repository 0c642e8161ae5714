"""A trained model's scores as one more signal, beside those of a ranker."""

import numpy as np
from scipy import sparse
from torch import Tensor

from recbole_ext.ranking.events import Histories
from recbole_ext.ranking.fitting import ranker_of
from recbole_ext.ranking.ranker import Ranker
from recbole_ext.ranking.signals.base import Arrays
from recbole_ext.ranking.solved import Solved

SIGNALS = "signals"


class Mix(Solved):
    """score = model_weight * (the model's score) + the sum of the rankers' scores, each times its weight

    A ranker's arrays go by its name and a dot. `fit_ranker` gives one, and a stored model may have two.
    """

    _built: tuple[Arrays, dict[str, Ranker]] | None = None

    def set(self, model_weight: float, ranker: Ranker, weight: float) -> None:
        own = ranker.arrays | {"weight": np.array([weight], np.float32)}
        self.arrays = {f"{SIGNALS}.{key}": array for key, array in own.items()}
        self.arrays["model_weight"] = np.array([model_weight], np.float32)

    @property
    def rankers(self) -> dict[str, Ranker]:
        if self._built is None or self._built[0] is not self.arrays:
            parts: dict[str, Arrays] = {}
            for key, array in self.arrays.items():
                if "." in key:
                    name, own = key.split(".")
                    parts.setdefault(name, {})[own] = array
            self._built = self.arrays, {name: ranker_of(parts[name]) for name in sorted(parts, reverse=True)}
        return self._built[1]

    @property
    def weights(self) -> dict[str, float]:
        if not self.is_solved:
            return {}
        of_rankers = {name: float(self.arrays[f"{name}.weight"][0]) for name in self.rankers}
        return {"model": float(self.arrays["model_weight"][0])} | of_rankers

    def of_signals(self, histories: Histories) -> Tensor:
        """[user, item]: the score without the model's part."""
        weights, rankers = self.weights, self.rankers
        first, *others = (rankers[name].scores(histories).mul_(weights[name]) for name in rankers)
        return sum(others, first)

    def with_items(self, shares: sparse.csr_array) -> "Mix":
        grown = Mix()
        grown.arrays = dict(self.arrays)
        for name, ranker in self.rankers.items():
            arrays = ranker.with_items(shares).arrays
            grown.arrays |= {f"{name}.{key}": array for key, array in arrays.items()}
        return grown
