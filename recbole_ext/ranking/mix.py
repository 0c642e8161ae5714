"""A trained model's scores as one more signal, beside those of a ranker."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_ext.ranking.events import Histories
from recbole_ext.ranking.mixture import Mixture
from recbole_ext.ranking.ranker import Ranker
from recbole_ext.ranking.solved import Solved

SIGNALS = "signals"


class Mix(Solved):
    """A `Mixture` that travels with a model's weights, and gives tensors."""

    _built: Mixture | None = None

    def set(self, model_weight: float, ranker: Ranker, weight: float) -> None:
        own = ranker.arrays | {"weight": np.array([weight], np.float32)}
        self.arrays = {f"{SIGNALS}.{key}": array for key, array in own.items()}
        self.arrays["model_weight"] = np.array([model_weight], np.float32)

    @property
    def mixture(self) -> Mixture:
        if self._built is None or self._built.arrays is not self.arrays:
            self._built = Mixture(self.arrays)
        return self._built

    @property
    def rankers(self) -> dict[str, Ranker]:
        return self.mixture.rankers if self.is_solved else {}

    @property
    def weights(self) -> dict[str, float]:
        return dict(self.mixture.weights) if self.is_solved else {}

    def of_signals(self, histories: Histories) -> Tensor:
        return torch.from_numpy(self.mixture.of_signals(histories))

    def with_items(self, shares: sparse.csr_array) -> "Mix":
        grown = Mix()
        grown.arrays = dict(self.arrays)
        for name, ranker in self.rankers.items():
            arrays = ranker.with_items(shares).arrays
            grown.arrays |= {f"{name}.{key}": array for key, array in arrays.items()}
        return grown
