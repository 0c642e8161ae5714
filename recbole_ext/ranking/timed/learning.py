"""Learns a log-linear blend from examples, and trees on top of it if the latest period prefers them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from recbole_ext.common.arrays import Arrays
from recbole_ext.ranking.timed import growing, trees
from recbole_ext.ranking.timed.examples import Examples

# The penalty on a weight's distance from where it starts, for each gate.
_L2 = (2.0, 10.0, 2.0, 5.0)
_STEPS, _TOP, _SHOWN, _OF_ALL_ITEMS = 25, 40, 10, 0.25
_FEWEST_LISTS_FOR_TREES, _TREE_COUNTS, _CAUTION = 500, (25, 50, 100, 150), 1.0


def fit_weights(examples: Examples, first: Tensor) -> Tensor:
    """[gate, signal]. With few examples they stay near `first`.

    Each target competes with all items that are none, in a softmax. A second round adds a softmax among the
    best items of the first, since a user sees only those.
    """
    if not len(examples.values):
        return first
    is_hit = examples.is_hit
    overall = _Contest(
        examples.offsets.masked_fill(is_hit, -torch.inf), is_hit / is_hit.sum(dim=1, keepdim=True)
    )
    weights = _minimised(examples, first, first, [overall])
    scores = examples.scores(weights).masked_fill(~examples.is_likely, -torch.inf)
    scores, places = scores.topk(min(_TOP, scores.shape[1]))
    is_top = torch.zeros_like(is_hit).scatter(1, places, scores.isfinite())
    # As in NDCG, a target counts for less where there are many.
    shares = (is_hit & is_top) / examples.ideal_gains(_SHOWN).unsqueeze(1)
    at_the_top = _Contest(
        torch.where(is_top & ~is_hit, 0, -torch.inf), shares / shares.sum(dim=1).mean().clamp(min=1e-9)
    )
    return _minimised(
        examples, first, weights, [at_the_top, overall._replace(shares=overall.shares * _OF_ALL_ITEMS)]
    )


class _Contest(NamedTuple):
    """What each candidate adds to its score as a rival, and its share of the loss as a target."""

    offsets: Tensor
    shares: Tensor

    def loss(self, scores: Tensor) -> Tensor:
        rivals = (scores + self.offsets.clamp(min=-1e4)).logsumexp(dim=1, keepdim=True)
        return (softplus(rivals - scores) * self.shares).sum()


@torch.enable_grad()
def _minimised(examples: Examples, first: Tensor, start: Tensor, contests: list[_Contest]) -> Tensor:
    # Steps are taken on signals of equal spread, so that few are enough.
    spreads = examples.values[examples.is_likely].std(dim=0, correction=0).clamp(min=0.05)
    steps, l2 = ((start - first) * spreads).requires_grad_(), torch.tensor(_L2).unsqueeze(1)
    optimizer = torch.optim.LBFGS([steps], max_iter=_STEPS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        scores = examples.scores(first + steps / spreads)
        penalty = (l2 * (steps / spreads).square()).sum() / 2
        value = sum((contest.loss(scores) for contest in contests), penalty) / len(scores)
        value.backward()
        return value

    optimizer.step(loss)
    return first + steps.detach() / spreads


def fit_trees(latest: Examples, earlier: Examples, first: Tensor, weights: Tensor) -> Arrays:
    """Empty, unless trees from the `earlier` examples clearly improve the `latest` lists."""
    if min(len(latest.values), len(earlier.values)) < _FEWEST_LISTS_FOR_TREES:
        return {}
    of_earlier = fit_weights(earlier, first)
    if (tried := _grown(earlier, of_earlier, _TREE_COUNTS[-1])) is None:
        return {}
    places, values, scores = _best_of_each(latest, of_earlier)
    leaves = trees.Trees(tried).leaf_values(values.flatten(0, 1).numpy())
    plain, best, margin = latest.gains(latest.scores(of_earlier)), 0, 0.0
    for count in _TREE_COUNTS:
        changed = scores + torch.from_numpy(leaves[:count].sum(axis=0)).view(scores.shape)
        leads = latest.gains(torch.full(latest.is_hit.shape, -1e30).scatter(1, places, changed)) - plain
        if (sure := float(leads.mean() - _CAUTION * leads.std() / len(leads) ** 0.5)) > margin:
            best, margin = count, sure
    return (best and _grown(Examples.joined([latest, earlier]), weights, best)) or {}


def _best_of_each(examples: Examples, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The places of each list's best candidates, what the trees read of them, and their scores."""
    scores = examples.scores(weights).masked_fill(~examples.is_likely, -torch.inf)
    scores, places = scores.topk(min(trees.REORDERED, scores.shape[1]))
    values = examples.values[torch.arange(len(places)).unsqueeze(1), places]
    read = trees.with_users(values.numpy(), examples.of_users.numpy(), scores.numpy())
    return places, torch.from_numpy(read), scores


def _grown(examples: Examples, weights: Tensor, count: int) -> Arrays | None:
    places, values, scores = _best_of_each(examples, weights)
    is_hit = examples.is_hit.gather(1, places) & scores.isfinite()
    if not (useful := is_hit.any(dim=1)).any():
        return None
    values, scores, is_hit = values[useful], scores[useful], is_hit[useful]
    return growing.grow(values.numpy(), scores.numpy(), is_hit.numpy(), count)
