"""Fits links between items, by ridges and by nearest neighbours."""

from collections.abc import Iterable

import numpy as np
import torch
from scipy import sparse

from recbole_ext.ranking.links import scaled, strongest, unit_rows, without_diagonal

# A ridge costs the cube of its items, so it covers only this many. Nearest neighbours cover them all.
MOST_IN_A_RIDGE = 4000
_SIZE_AT_ONE_EVENT = 36
NEIGHBOURS = 100
_LINKS_IN_ALL, _FEWEST_LINKS = 1_500_000, 50
_PRODUCTS_AT_ONCE = 2**24


def commonest(counts: np.ndarray) -> np.ndarray:
    """The items that a ridge covers. Their number keeps its cost in step with that of the events."""
    affordable = np.clip(_SIZE_AT_ONE_EVENT * counts.sum() ** (1 / 3), MOST_IN_A_RIDGE // 3, MOST_IN_A_RIDGE)
    return np.sort(np.argsort(-counts, kind="stable")[: min(int(affordable), np.count_nonzero(counts))])


def links_an_item(items: int) -> int:
    return max(_FEWEST_LINKS, _LINKS_IN_ALL // max(items, 1))


def gram(left: sparse.csr_array, right: sparse.csr_array) -> torch.Tensor:
    """left' right, dense. Where many cells are filled, a dense product is the faster one."""
    sparse_cost = np.diff(left.indptr).astype(float) @ np.diff(right.indptr)
    if sparse_cost * 100 < left.shape[0] * left.shape[1] * right.shape[1]:
        return torch.from_numpy((left.T.tocsr() @ right).toarray())
    total = torch.zeros(left.shape[1], right.shape[1])
    step = _PRODUCTS_AT_ONCE // max(*total.shape, 1)
    for start in range(0, left.shape[0], step):
        some, others = (torch.from_numpy(part[start : start + step].toarray()) for part in (left, right))
        total.addmm_(some.T, others)
    return total


def inverse(square: torch.Tensor, l2: float) -> torch.Tensor:
    """(square + l2 I)^-1"""
    ridged = square.clone()
    ridged.diagonal().add_(l2)
    return torch.cholesky_inverse(torch.linalg.cholesky(ridged))


def self_excluding_ridge(square: torch.Tensor, l2: float, targets: torch.Tensor | None) -> torch.Tensor:
    """Predicts each item from the others, as in Steck's EASE. `targets` is X'Y, or None where Y is X."""
    precision = inverse(square, l2)
    if targets is None:
        weights = precision / -precision.diagonal()
    else:
        weights = precision @ targets
        weights -= precision * (weights.diagonal() / precision.diagonal())
    return weights.fill_diagonal_(0)


def strongest_of_dense(
    weights: torch.Tensor, rows: np.ndarray, columns: np.ndarray, items: int
) -> sparse.csr_array:
    """The links of `weights`, whose rows and columns stand for these items. `rows` ascend."""
    count = min(links_an_item(min(items, MOST_IN_A_RIDGE)), len(columns))
    places = weights.abs().topk(count, sorted=False).indices
    starts = np.append(0, np.bincount(rows, minlength=items).cumsum() * count).astype(np.int32)
    entries = weights.gather(1, places).flatten().numpy(), columns[places.flatten().numpy()].astype(np.int32)
    return sparse.csr_array((*entries, starts), (items, items))


def strongest_of_product(left: sparse.csr_array, right: sparse.csr_array, count: int) -> sparse.csr_array:
    """The `count` largest entries in each row of left @ right, which is never whole in memory."""
    if max(left.shape[0], right.shape[1]) <= MOST_IN_A_RIDGE:
        return _strongest_of_table(gram(left.T.tocsr(), right), count)
    costs = np.minimum(abs(left).sign() @ np.diff(right.indptr).astype(float), right.shape[1]).cumsum()
    ends = [*np.flatnonzero(np.diff(costs // _PRODUCTS_AT_ONCE)) + 1, left.shape[0]]
    parts = [strongest(left[start:end] @ right, count) for start, end in zip([0, *ends], ends, strict=False)]
    return sparse.vstack(parts, format="csr")


def neighbours_of_blocks(
    blocks: Iterable[tuple[sparse.csr_array, sparse.csr_array]], items: int
) -> sparse.csr_array:
    """The largest of left' right, with left's columns at unit length. Both come by blocks of rows."""
    if items > MOST_IN_A_RIDGE:
        left, right = (sparse.vstack(parts, "csr") for parts in zip(*blocks, strict=True))
        left = left.T.tocsr()
        return strongest_of_product(unit_rows(left), right, NEIGHBOURS)
    total, squares = torch.zeros(items, items), np.zeros(items)
    for left, right in blocks:
        total += gram(left, right)
        squares += left.multiply(left).sum(axis=0)
    return scaled(_strongest_of_table(total, NEIGHBOURS), 1 / np.sqrt(squares).clip(min=1e-20))


def _strongest_of_table(table: torch.Tensor, count: int) -> sparse.csr_array:
    best = table.topk(count := min(count, table.shape[1]), sorted=False)
    entries = best.values.flatten().numpy(), best.indices.flatten().int().numpy()
    starts = np.arange(len(table) + 1, dtype=np.int32) * count
    return strongest(sparse.csr_array((*entries, starts), tuple(table.shape)), count)


def neighbour_links(interactions: sparse.csr_array) -> sparse.csr_array:
    """Items that the same users picked, by a cosine in which a user with many items counts for less."""
    damped = scaled(interactions, np.diff(interactions.indptr).clip(min=1) ** -0.25)
    by_item = unit_rows(damped.T.tocsr())
    return without_diagonal(strongest_of_product(by_item, by_item.T.tocsr(), NEIGHBOURS + 1))
