"""The fast layers against naive versions of their equations."""

import math

import pytest
import torch

from recbole_ext.layers.averaging import averaged
from recbole_ext.layers.factors import Factors
from recbole_ext.layers.prior import LearnedPrior
from recbole_ext.layers.rating_graph import ITEM, SIDES, USER, RatingGraph
from recbole_ext.models.tammf.replay import ReplayPool
from recbole_ext.models.tammf.time_attention import retention
from recbole_ext.models.tammf.timeline import Timeline


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_forgetting_curve_has_the_published_values():
    minutes = torch.tensor([1, 20, 60, 24 * 60, 31 * 24 * 60.0])
    for sign in (1, -1):
        kept = retention(sign * (minutes - 1) * 60, k=1.84, c=1.25)
        assert kept.tolist() == pytest.approx([1, 0.570, 0.473, 0.304, 0.212], abs=1e-3)


def test_implicit_factors_and_their_gradient_equal_the_dense_form():
    users, items = torch.randint(5, (40,)), torch.randint(7, (40,))
    graph = RatingGraph((users, items), (6, 7))
    factors = Factors(graph, USER, size=3, init_std=0.1, implicit=True)
    for parameter in factors.parameters():
        torch.nn.init.normal_(parameter)
    rated = torch.zeros(6, 7).index_put_((users, items), torch.ones(40), accumulate=True)
    counts = rated.sum(dim=1, keepdim=True)
    activity = (1 + counts).log() - (1 + counts[users]).log().mean()
    dense = factors.own + rated @ factors.implicit / counts.clamp(min=1).sqrt()
    dense = dense + factors.shared + factors.slope * activity

    torch.testing.assert_close(factors(graph), dense)
    gradients = [
        torch.autograd.grad(table.sin().sum(), factors.implicit) for table in (factors(graph), dense)
    ]
    torch.testing.assert_close(*gradients)


def test_prior_equals_the_variational_updates_written_row_by_row():
    ids = torch.randint(5, (60,)), torch.randint(7, (60,))
    graph = RatingGraph(ids, (5, 7))
    factors = [Factors(graph, side, size=2, init_std=0.5, implicit=False) for side in SIDES]
    prior = LearnedPrior(factors, weight=0.5, biases=True)
    for _ in range(20):
        prior.update(factors, graph)

    means, sides = [side.own.detach() for side in factors], (prior.users, prior.items)
    expected_penalty = 0
    for side in SIDES:
        precision = (1 / sides[side].own_variance).repeat(len(means[side]), 1)
        for mine, other in zip(ids[side], ids[1 - side], strict=True):
            other_variance = sides[1 - side].uncertainty[other, 1:]
            precision[mine, 0] += 1 / (0.5 * prior.noise)
            precision[mine, 1:] += (means[1 - side][other, 1:] ** 2 + other_variance) / (0.5 * prior.noise)
            expected_penalty += (means[side][mine, 1:] ** 2 * other_variance).sum()
        torch.testing.assert_close(sides[side].uncertainty, 1 / precision)
        expected_penalty += 0.5 * prior.noise * (means[side] ** 2 / sides[side].own_variance).sum()
    torch.testing.assert_close(prior.penalty(factors, (means[USER], means[ITEM])).detach(), expected_penalty)


@pytest.mark.parametrize("past_only", [False, True])
@pytest.mark.parametrize("count", [1, 4, 7, 40])
@pytest.mark.parametrize("moments", [1, 6, 10_000])
def test_timeline_finds_the_nearest_ratings(past_only, count, moments):
    pairs = torch.randperm(6 * 30)[:100]
    owners, others = pairs // 30, pairs % 30
    seconds = 1.7e9 + torch.randint(moments, (100,)).double()
    # Owner 6 has no ratings. The last 20 rows are queried but not stored.
    owners[-1] = 6
    timeline = Timeline(owners[:80], others[:80], torch.arange(80.0), seconds[:80], (7, 30))
    near = timeline.nearest(owners, others, seconds, count, past_only)

    for query in range(100):
        away = seconds - seconds[query]
        allowed = [
            row
            for row in range(80)
            if owners[row] == owners[query] and row != query and not (past_only and away[row] > 0)
        ]
        found = near.ratings[query][near.present[query]].long().tolist()
        assert len(set(found)) == len(found)
        assert set(found) <= set(allowed)
        assert sorted(away[found].abs().tolist()) == sorted(away[allowed].abs().tolist())[:count]
        assert near.ids[query][near.present[query]].tolist() == others[found].tolist()
        assert near.seconds_away[query][near.present[query]].tolist() == away[found].tolist()


def test_timeline_hides_a_repeat_of_the_queried_pair():
    seconds = torch.tensor([0.0, 5.0, 9.0]).double()
    timeline = Timeline(torch.zeros(3).long(), torch.tensor([1, 1, 2]), torch.zeros(3), seconds, (1, 3))
    near = timeline.nearest(torch.tensor([0]), torch.tensor([1]), seconds[:1], count=3, past_only=False)
    assert near.ids[near.present].tolist() == [2]


def test_replay_mixes_in_one_of_the_last_snapshots():
    tables = [torch.zeros(2, 3), torch.zeros(4, 3)]
    pool = ReplayPool(tables, capacity=2)
    for value in (100.0, 10.0, 20.0):
        pool.store([torch.full((2, 3), value), torch.full((4, 3), -value)])
    drawn = set()
    for _ in range(20):
        users, items = torch.ones(2, 3), torch.ones(4, 3)
        pool.replay([users, items], weight=0.25)
        drawn.add((users.unique().item(), items.unique().item()))
    assert drawn == {(0.75 + value / 4, 0.75 - value / 4) for value in (10, 20)}


def test_averaging_trains_the_live_weights_and_shows_their_mean():
    weight = torch.nn.Parameter(torch.zeros(1))
    optimizer, live = torch.optim.SGD([weight], lr=1.0), []
    for _ in range(2):
        with averaged([weight], live, optimizer, span=1 / math.log(2)):
            for _ in range(2):
                weight.grad = -torch.ones(1)
                optimizer.step()
    assert live[0].item() == 4
    assert math.isclose(weight.item(), 4 / 2 + 3 / 4 + 2 / 8 + 1 / 16, rel_tol=1e-6)
