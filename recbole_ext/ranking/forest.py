"""An LSH forest that answers many queries at once.

A tree sorts its users by a key whose leading digits near users tend to share. A query's candidates are the
users on either side of its own key, which are those with the longest common prefix.
"""

import numpy as np
from scipy import sparse

_BITS = 32
_ROWS_AT_ONCE = 2**14


class Forest:
    def __init__(self, keys: np.ndarray) -> None:
        """`keys` is [user, tree]."""
        self._order = keys.T.argsort(axis=1, kind="stable")
        self._sorted = np.take_along_axis(keys.T, self._order, axis=1)

    def candidates(self, keys: np.ndarray, each: int) -> np.ndarray:
        """For each query, `each` users from every tree. A user may come several times."""
        each, found = min(each, self._order.shape[1]), []
        for order, ordered, own in zip(self._order, self._sorted, keys.T, strict=True):
            middles = (ordered.searchsorted(own) + ordered.searchsorted(own, "right")) // 2
            found.append(order[(middles - each // 2).clip(0, len(order) - each)[:, None] + np.arange(each)])
        return np.concatenate(found, axis=1)


class Planes:
    """Keys for unit vectors. A bit says on which side of a random plane a vector lies."""

    def __init__(self, vectors: np.ndarray, trees: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        self._normals = random.standard_normal((vectors.shape[1], trees * _BITS), np.float32)
        # Learnt vectors crowd into narrow cones, which planes through the origin would seldom cut.
        self._offsets = (vectors[random.integers(len(vectors), size=trees * _BITS)] * self._normals.T).sum(
            axis=1
        )

    def keys(self, vectors: np.ndarray) -> np.ndarray:
        parts = np.array_split(vectors, len(vectors) // _ROWS_AT_ONCE + 1)
        bits = np.concatenate([np.packbits(part @ self._normals > self._offsets, axis=1) for part in parts])
        return bits.view(">u4").astype(np.uint32)


class MinHashes:
    """Keys for sets of items: two of datasketch's MinHash values, which overlapping sets tend to share."""

    def __init__(self, items: int, trees: int, seed: int) -> None:
        # Only large data need it, so the others should not wait for its import.
        from datasketch import MinHash

        # A set's hash is the least of its items' hashes, so each item is hashed once for all users.
        hashes = MinHash.generator(
            ([item] for item in range(items)), num_perm=2 * trees, seed=seed, hashfunc=int
        )
        self._of_items = np.stack([each.hashvalues for each in hashes]).astype(np.uint64)

    def keys(self, sets: sparse.csr_array) -> np.ndarray:
        least = np.zeros((sets.shape[0], self._of_items.shape[1]), np.uint64)
        for start in range(0, sets.shape[0], _ROWS_AT_ONCE):
            some = sets[start : start + _ROWS_AT_ONCE]
            filled = np.flatnonzero(np.diff(some.indptr))
            least[start + filled] = np.minimum.reduceat(self._of_items[some.indices], some.indptr[filled])
        return least[:, ::2] << np.uint64(_BITS) | least[:, 1::2]


def distinct(candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row sorted, and where it repeats a user."""
    candidates = np.sort(candidates.astype(np.int32), axis=1)
    return candidates, np.diff(candidates, axis=1, prepend=-1) == 0
