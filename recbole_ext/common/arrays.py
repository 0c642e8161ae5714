"""Dense and sparse arrays by name, as the flat tensors of a file."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

Arrays = dict[str, Any]
Value = TypeVar("Value")
_PARTS = ("data", "indices", "indptr")


def under(prefix: str, named: Mapping[str, Value]) -> dict[str, Value]:
    return {name.removeprefix(prefix): each for name, each in named.items() if name.startswith(prefix)}


def spans(firsts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a span's number and a place in it, for spans of `counts` places from `firsts` on."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (firsts - counts.cumsum() + counts)[owners]


def flattened(arrays: Mapping[str, Any], prefix: str = "") -> dict[str, np.ndarray]:
    flat: dict[str, np.ndarray] = {}
    for name, array in arrays.items():
        if sparse.issparse(array):
            flat |= {f"{prefix}{name}/{part}": getattr(array, part) for part in _PARTS}
            flat[f"{prefix}{name}/shape"] = np.array(array.shape, np.int64)
        else:
            flat[prefix + name] = np.asarray(array)
    return flat


def assembled(flat: Mapping[str, np.ndarray]) -> dict[str, Any]:
    arrays: dict[str, Any] = {name: array for name, array in flat.items() if "/" not in name}
    for name in (name.removesuffix("/shape") for name in flat if name.endswith("/shape")):
        parts = tuple(flat[f"{name}/{part}"] for part in _PARTS)
        arrays[name] = sparse.csr_array(parts, tuple(flat[f"{name}/shape"]))
    return arrays
