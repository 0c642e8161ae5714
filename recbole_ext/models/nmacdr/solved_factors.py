"""A factorisation that is solved once and then stays as it is."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from recbole_ext.layers.als import Ratings, column_weights, solve_user
from recbole_ext.layers.rating_graph import ITEM, USER, Pair
from recbole_ext.layers.shrinkage import Lambdas, choose_lambdas

_INIT_STD = 0.1
_SWEEPS = 10


class SolvedFactors(nn.Module):
    """Minimises the squared error plus L2, which has a lambda for each kind of column of each table.

    The L2 pulls the vectors towards zero or, `towards_mean`, towards those that predict the mean rating.
    """

    lambdas: Tensor

    def __init__(self, ratings: Ratings, size: int, towards_mean: bool) -> None:
        super().__init__()
        self.ratings, self.size, self.towards_mean = ratings, size, towards_mean
        tables = [torch.zeros(count, 1 + size) for count in ratings.sizes]
        self.tables: Any = nn.ParameterList(tables).requires_grad_(False)
        self.register_buffer("lambdas", torch.zeros(4))

    @property
    def is_solved(self) -> bool:
        return bool(self.lambdas.any())

    @property
    def weights(self) -> Tensor:
        return column_weights(self.lambdas.tolist(), self.size).to(self.lambdas.device)

    def solve(self, given: Sequence[float | None]) -> Lambdas:
        """Lambdas that are None are chosen by cross-validation."""
        lambdas = choose_lambdas(self.ratings, given, self.size, _INIT_STD, self.towards_mean)
        self.lambdas.copy_(torch.tensor(lambdas))
        for table, first in zip(self.tables, self.ratings.first_tables(self.size, _INIT_STD), strict=True):
            table.copy_(first)
        self.ratings.sweep(self.tables, self.prior_means(), self.weights, _SWEEPS)
        return lambdas

    def prior_means(self) -> list[Tensor]:
        if self.towards_mean:
            return self.ratings.level_tables(self.size)
        return [torch.zeros_like(table) for table in self.tables]

    def forward(self, ids: Pair | Tensor) -> Tensor:
        return self.ratings.predict(self.tables, ids)

    def fold_in(self, user: int, items: Tensor, targets: Tensor) -> None:
        rated, mean = self.tables[ITEM][items], self.prior_means()[USER][user]
        self.tables[USER][user] = solve_user(rated, targets, self.ratings.biases, mean, self.weights[USER])

    def training_error(self) -> float:
        return (self(self.ratings.ids) - self.ratings.targets).square().mean().sqrt().item()

    def items_of_rows(self, leave_out: bool) -> Tensor:
        """With `leave_out`, as each item would be had the row's user not rated it."""
        if leave_out:
            return self.ratings.left_out(ITEM, self.tables, self.weights[ITEM])
        return self.tables[ITEM][self.ratings.ids[ITEM]]
