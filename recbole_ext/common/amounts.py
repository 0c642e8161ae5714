"""How much a quantity or a play count says."""

import numpy as np


def damped(amounts: np.ndarray) -> np.ndarray:
    """An amount of 1 counts once, 15 twice, and 511 three times."""
    return np.sqrt(np.log2(1 + amounts.clip(min=0)))
