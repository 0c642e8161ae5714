"""Finds a user's or an item's ratings nearest to a moment.

A moment is the complex number  seconds + i * (the other side's id). NumPy orders those by time, then by id.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_RANK_BITS = 32


class Neighbours(NamedTuple):
    """One row for each query. Where `present` is false, the other values mean nothing."""

    places: np.ndarray
    ids: np.ndarray
    seconds_away: np.ndarray
    present: np.ndarray


class Timelines:
    """Those of many owners. A rating's key is its owner, and then the place of its moment in `moments`."""

    def __init__(self, keys: np.ndarray, moments: np.ndarray, starts: np.ndarray) -> None:
        self._keys, self._moments, self._starts = keys, moments.view(complex)[:, 0], starts

    @staticmethod
    def arrays_of(starts: np.ndarray, seconds: np.ndarray, others: np.ndarray) -> dict[str, np.ndarray]:
        """The ratings are sorted by owner, time and other id."""
        times, ranks = np.unique(seconds, return_inverse=True)
        pairs, ranks = np.unique(ranks << _RANK_BITS | others, return_inverse=True)
        owners = np.arange(len(starts) - 1).repeat(np.diff(starts))
        moments = np.column_stack([times[pairs >> _RANK_BITS], pairs & 2**_RANK_BITS - 1])
        return {"keys": owners << _RANK_BITS | ranks, "moments": moments, "starts": starts}

    def nearest(self, owners: np.ndarray, queries: np.ndarray, count: int, past_only: bool) -> Neighbours:
        first_keys, moments = owners.astype(np.int64) << _RANK_BITS, self._moments
        before = self._keys.searchsorted(first_keys + moments.searchsorted(queries))
        after = self._keys.searchsorted(first_keys + moments.searchsorted(queries, "right"))
        bounds = self._starts[owners, None], before[:, None], after[:, None], self._starts[owners + 1, None]
        return _around(self._at, queries, bounds, count, past_only)

    def _at(self, places: np.ndarray) -> np.ndarray:
        return self._moments.take(self._keys.take(places, mode="clip") & 2**_RANK_BITS - 1)


def nearest_in(moments: np.ndarray, queries: np.ndarray, count: int, past_only: bool) -> Neighbours:
    """In one owner's sorted moments."""
    before, after = (moments.searchsorted(queries, side)[:, None] for side in ("left", "right"))
    bounds = 0, before, after, len(moments)
    return _around(lambda places: moments.take(places, mode="clip"), queries, bounds, count, past_only)


def _around(
    at: Callable[[np.ndarray], np.ndarray], queries: np.ndarray, bounds: tuple, count: int, past_only: bool
) -> Neighbours:
    """`bounds` are places: a timeline's first, those around the rows equal to the query, and its end."""
    (first, before, after, end), steps, now = bounds, np.arange(count), queries.real[:, None]
    # The k-th row on the left is taken if it beats the row on the right that it would displace.
    left, right = before - (steps + 1), after + steps[::-1]
    left_gap, right_gap = now - at(left).real, at(right).real - now
    no_right = (right >= end) | (right_gap > 0) if past_only else right >= end
    nearer = np.where(left_gap == right_gap, 2 * steps < count, left_gap < right_gap)
    from_left = ((left >= first) & (no_right | nearer)).sum(axis=1, keepdims=True)

    places = np.where(steps < from_left, left, after - from_left + steps)
    found = at(places)
    away, present = (
        (found.real - now).astype(np.float32),
        (places < end) & (found.imag != queries.imag[:, None]),
    )
    present = present & (away <= 0) if past_only else present
    return Neighbours(places, found.imag.astype(np.intp), away, present)
