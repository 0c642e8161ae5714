"""How a user rates, beyond what a bias says."""

import torch
from torch import Tensor

from recbole_ext.layers.rating_graph import ITEM, USER
from recbole_ext.layers.solved_factors import SolvedFactors

HABITS = 4
_AVERAGE_ROWS_GIVEN = 5
_SPREAD_OF_A_ROW = 0.5


def rating_habits(factors: SolvedFactors) -> Tensor:
    """For each user, shrunken means over the user's rows, less everyone's.

    They say how often the top rating is given, how far ratings stray from the biases, how closely they follow
    the items' biases, and how well liked the rated items are.
    """
    ratings = factors.ratings
    user_bias, item_bias = (factors.tables[side][ratings.ids[side], 0] for side in (USER, ITEM))
    surprise = ratings.targets - user_bias - item_bias
    rows = torch.stack(
        [ratings.targets == ratings.targets.max(), surprise.abs(), surprise * item_bias, item_bias], 1
    )
    rows = _SPREAD_OF_A_ROW * (rows - rows.mean(dim=0)) / rows.std(dim=0, correction=0).clamp(min=1e-3)
    sums = rows.new_zeros(ratings.sizes[USER], HABITS).index_add_(0, ratings.ids[USER], rows)
    return sums / (ratings.counts(USER).unsqueeze(1) + _AVERAGE_ROWS_GIVEN)
