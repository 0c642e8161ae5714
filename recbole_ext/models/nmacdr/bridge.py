"""Maps from a user's source vector to a target vector."""

import torch
from torch import Tensor, nn

from recbole_ext.common.ragged import firsts_of, spans
from recbole_ext.layers.als import moments

_FOLDS = 5
# In a tie the stronger wins.
_STRENGTHS = [8.0**power for power in range(5, -1, -1)]
_REWEIGHTINGS = 5
_SMALLEST_ERROR = 0.05
_USERS_AT_ONCE = 1024
_MOST_AXES = 16


def two_layers(sizes: tuple[int, int, int], activation: nn.Module, start_at_zero: bool) -> nn.Module:
    last = nn.Linear(*sizes[1:])
    if start_at_zero:
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(*sizes[:2]), activation, last)


class SecondLayer(nn.Module):
    """A tanh(x) + b, which all users share. Through b, a user of whom little is known gets a usual vector.

    With `adds_input` it starts as the identity, and so keeps a bridge that has been solved.
    """

    def __init__(self, size: int, adds_input: bool) -> None:
        super().__init__()
        self.linear, self.adds_input = nn.Linear(size, size), adds_input
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    @torch.no_grad()
    def start_at(self, target_vectors: Tensor) -> None:
        self.linear.bias.copy_(target_vectors.mean(dim=0))

    def forward(self, bridged: Tensor) -> Tensor:
        return self.linear(bridged.tanh()) + self.adds_input * bridged


def main_axes(vectors: Tensor) -> Tensor:
    """Columns to project onto, because the cost of a shared bridge grows with the sixth power of the size."""
    return torch.linalg.eigh(vectors.double().T @ vectors.double()).eigenvectors[:, -_MOST_AXES:].float()


def shared_bridge(
    users: Tensor, owners: Tensor, items: Tensor, targets: Tensor, groups: Tensor, absolute_weight: float
) -> Tensor:
    """The W for which  item . (W user)  has the least  sum (e^2 + absolute_weight |e|)  plus a ridge.

    The sorted `owners` give each row's place in `users`. `groups` is shaped like W: cells of group 0 get a
    ridge of 1, and those of groups 1 and 2 a ridge each, by cross-validation over the users.
    """
    rows = torch.column_stack([items, targets]).double()
    everyone = torch.arange(len(users), device=users.device)

    def solve(sums: Tensor, strengths: tuple[float, ...]) -> Tensor:
        ridge = sums.new_tensor([1.0, *strengths])[groups.flatten()]
        return torch.linalg.solve(sums[:, :-1] + ridge.diag(), sums[:, -1])

    folds = [_sums(users, owners, rows, everyone[fold::_FOLDS]) for fold in range(_FOLDS)]
    total = sum(folds[1:], folds[0])

    def error(strengths: tuple[float, ...]) -> float:
        solved = ((fold, solve(total - fold, strengths)) for fold in folds)
        return sum(float(w @ (fold[:, :-1] @ w - 2 * fold[:, -1])) for fold, w in solved)

    first = min(((strength, _STRENGTHS[0]) for strength in _STRENGTHS), key=error)[0]
    strengths = min(((first, strength) for strength in _STRENGTHS), key=error)
    bridge = solve(total, strengths).view(groups.shape)
    for _ in range(_REWEIGHTINGS if absolute_weight else 0):
        errors = (rows[:, :-1] * (users.double() @ bridge.T)[owners]).sum(dim=1) - targets
        weights = 1 + absolute_weight / (2 * errors.abs().clamp(min=_SMALLEST_ERROR))
        weighted = rows * (weights / weights.mean()).sqrt().unsqueeze(1)
        bridge = solve(_sums(users, owners, weighted, everyone), strengths).view(groups.shape)
    return bridge.float()


def _sums(users: Tensor, owners: Tensor, rows: Tensor, chosen: Tensor) -> Tensor:
    """[X'X, X'y] of the `chosen` users. A row of X, which is never built, is an item times its user."""
    size = (rows.shape[1] - 1) * users.shape[1]
    sums = rows.new_zeros(size, size + 1)
    counts = torch.bincount(owners, minlength=len(users))
    firsts = firsts_of(counts)
    for some in chosen.split(_USERS_AT_ONCE):
        (owner, theirs), x = spans(firsts[some], counts[some]), users[some].double()
        own = moments(owner, rows[theirs], len(some))
        gram = torch.einsum("uac,ubd->abcd", own[:, :-1, :-1], x[:, :, None] * x[:, None])
        sums[:, :-1] += gram.reshape(size, size)
        sums[:, -1] += (own[:, :-1, -1].T @ x).flatten()
    return sums
