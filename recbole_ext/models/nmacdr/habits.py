"""How a user rates, beyond what a bias says."""

import torch
from torch import Tensor

from recbole_ext.layers.rating_graph import ITEM, USER, Pair
from recbole_ext.models.nmacdr.solved_factors import SolvedFactors

HABITS = 4
_AVERAGE_ROWS_GIVEN = 5
_SPREAD_OF_A_ROW = 0.5


def rating_habits(factors: SolvedFactors) -> Tensor:
    """For each user, shrunken means over the user's rows, less everyone's.

    They say how often the top rating is given, how far ratings stray from the biases, how closely they follow
    the items' biases, and how well liked the rated items are.
    """
    ratings = factors.ratings
    traits = _traits(factors, ratings.ids, ratings.targets)
    rows = _scaled(traits, traits)
    sums = rows.new_zeros(ratings.sizes[USER], HABITS).index_add_(0, ratings.ids[USER], rows)
    return sums / (ratings.counts(USER).unsqueeze(1) + _AVERAGE_ROWS_GIVEN)


def habits_in(factors: SolvedFactors, ids: Pair, targets: Tensor) -> Tensor:
    """The same for one user whose rows are not among the ratings."""
    everyones = _traits(factors, factors.ratings.ids, factors.ratings.targets)
    rows = _scaled(_traits(factors, ids, targets), everyones)
    return rows.sum(dim=0) / (len(targets) + _AVERAGE_ROWS_GIVEN)


def _traits(factors: SolvedFactors, ids: Pair | Tensor, targets: Tensor) -> Tensor:
    user_bias, item_bias = (factors.tables[side][ids[side], 0] for side in (USER, ITEM))
    surprise = targets - user_bias - item_bias
    is_top = targets >= factors.ratings.targets.max()
    return torch.stack([is_top, surprise.abs(), surprise * item_bias, item_bias], 1)


def _scaled(traits: Tensor, everyones: Tensor) -> Tensor:
    spread = everyones.std(dim=0, correction=0).clamp(min=1e-3)
    return _SPREAD_OF_A_ROW * (traits - everyones.mean(dim=0)) / spread
