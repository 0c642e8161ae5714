"""Made-up picks in which genres are all there is to find."""

import numpy as np
import pandas as pd
from support import histories


def in_genres(users=200, genres=10, each=8, size=12, seed=0, order=None):
    """Each user picks from one genre."""
    random = np.random.default_rng(seed)
    of_users = np.arange(users) % genres if order is None else order
    rows = histories([genre * size + random.choice(size, each, replace=False) for genre in of_users])
    return rows.assign(rating=random.integers(1, 6, len(rows)).astype(float))


def drifting(gap):
    """Users go through four genres in sittings, and end in the last."""
    random = np.random.default_rng(0)
    genres = [random.choice(12, 4, replace=False) for _ in range(150)]
    items = [
        np.concatenate([12 * genre + random.choice(12, 8, replace=False) for genre in own]) for own in genres
    ]
    return histories(items, [([30 * gap] + [gap / 1000] * 7) * 4] * 150).assign(
        rating=random.integers(1, 6, 4800)
    )


def plots():
    random = np.random.default_rng(0)
    words = [
        " ".join(f"{'abcdefghij'[item // 12]}word{n}" for n in random.integers(6, size=5))
        for item in range(120)
    ]
    return pd.DataFrame(
        {
            "item_id": [f"i{item}" for item in range(120)],
            "plot": words,
            "class": [f"g{item // 12}" for item in range(120)],
        }
    )
