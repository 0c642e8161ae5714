"""Chooses the strength of the priors of ALS by cross-validation among the training rows."""

from collections.abc import Callable, Sequence
from functools import cache
from math import ceil

import torch

from recbole_ext.common import distributed
from recbole_ext.layers.als import Ratings, column_weights
from recbole_ext.layers.rating_graph import USER

_FOLDS, _ROWS_TO_SCORE = 5, 8000
_MOST_ROWS = 300_000
_SWEEPS = 5
_FIRST_GUESSES = (6.0, 6.0, 16.0, 16.0)
_STEP, _MOST_STEPS = 2**0.5, 10
_NOTICEABLE = 1e-4

Lambdas = tuple[float, ...]


def choose_lambdas(
    ratings: Ratings, given: Sequence[float | None], size: int, init_std: float, towards_mean: bool = True
) -> Lambdas:
    """Fill in those of `given` that are None. Their order is that of `column_weights`.

    The priors pull towards tables that predict the mean or, without `towards_mean`, towards zero.
    """
    lambdas = tuple(value or guess for value, guess in zip(given, _FIRST_GUESSES, strict=True))
    free = [place for place, value in enumerate(given) if value is None]
    if not free or len(ratings.targets) < _FOLDS:
        return lambdas
    ratings = _of_some_users(ratings)
    if ratings.biases:
        error = _cross_validation(ratings, 0, init_std, towards_mean)
        for place in {0, 1}.intersection(free):
            lambdas = _walk(lambdas, {place}, error)
    # Either side's vectors can be scaled against the other's, so only the product of these two counts.
    if places := {2, 3}.intersection(free):
        lambdas = _walk(lambdas, places, _cross_validation(ratings, size, init_std, towards_mean))
    return lambdas


def _of_some_users(ratings: Ratings) -> Ratings:
    """A lambda is a ratio of two variances, which more rows than these would hardly move."""
    if len(ratings.targets) <= _MOST_ROWS:
        return ratings
    order = torch.randperm(ratings.sizes[USER]).to(ratings.ids.device)
    counts = ratings.counts(USER)[order]
    rows = ratings.rows_of(USER, order[counts.cumsum(0) - counts < _MOST_ROWS])[1]
    (all_users, users), (all_items, items) = (ids.unique(return_inverse=True) for ids in ratings.ids[:, rows])
    return Ratings((users, items), ratings.targets[rows], (len(all_users), len(all_items)), ratings.biases)


def _cross_validation(
    ratings: Ratings, size: int, init_std: float, towards_mean: bool
) -> Callable[[Lambdas], float]:
    """Each fold gets its own copy of the users and items, so that one factorisation fits them all."""
    count, device = len(ratings.targets), ratings.targets.device
    folds = min(_FOLDS, ceil(_FOLDS * _ROWS_TO_SCORE / count))
    fold = torch.arange(folds, device=device).repeat_interleave(count)
    users, items = ratings.ids.repeat(1, folds) + fold * fold.new_tensor(ratings.sizes).unsqueeze(1)
    targets = ratings.targets.repeat(folds)
    held = (torch.randperm(count).to(device) % _FOLDS).repeat(folds) == fold
    sizes = folds * ratings.sizes[0], folds * ratings.sizes[1]
    fitted = Ratings((users[~held], items[~held]), targets[~held], sizes, ratings.biases)
    first, means = fitted.first_tables(size, init_std), fitted.level_tables(size)
    if not towards_mean:
        means = [torch.zeros_like(table) for table in means]

    @cache
    def error(lambdas: Lambdas) -> float:
        tables = [table.clone() for table in first]
        fitted.sweep(tables, means, column_weights(lambdas, size).to(device), _SWEEPS)
        errors = fitted.predict(tables, (users[held], items[held])) - targets[held]
        return distributed.broadcast(errors.square().mean().item())

    return error


def _walk(start: Lambdas, places: set[int], error: Callable[[Lambdas], float]) -> Lambdas:
    """Scale the lambdas at `places` down, and then up, for as long as that may pay."""

    def scaled(steps: int) -> Lambdas:
        return tuple(value * _STEP ** (steps * (place in places)) for place, value in enumerate(start))

    best = start
    # A prior that is too strong holds all vectors at zero, so the way down may begin with a plateau.
    for direction, tolerance in ((-1, _NOTICEABLE), (1, -_NOTICEABLE)):
        for steps in range(1, _MOST_STEPS + 1):
            tried = scaled(direction * steps)
            if error(tried) >= error(best) * (1 + tolerance):
                break
            if error(tried) < error(best) * (1 - _NOTICEABLE):
                best = tried
        if best != start:
            break
    return best
