"""What NMACDR adds to its paper does the right thing, in the shared bridge and in the gradient steps."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import fit, planted_ratings, predictions, write_dataset

from recbole_ext.layers.rating_graph import ITEM, USER

from recbole.data.interaction import Interaction

LAMBDA = 2
SMALL = {
    "source_dataset": "other",
    "embedding_size": 2,
    "source_lambdas": [LAMBDA] * 4,
    "target_lambdas": [LAMBDA] * 4,
    "list_readout": False,
    "eval_step": 0,
}
# Each of these fits the ratings in one way alone.
WAYS = {
    "shared bridge": {"epochs": 1},
    "gradient steps": {"linear_start": False, "epochs": 4, "learning_rate": 0.01},
}
in_both_ways = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
USERS, EACH = 300, 10
USER_OF_ROW = np.repeat(np.arange(USERS), EACH)


@pytest.fixture
def source(toy):
    write_dataset(rows := planted_ratings(seed=1, taste=0.5), "other")
    return rows


@pytest.fixture
def random():
    return np.random.default_rng(0)


def write_domain(name, ratings, random, items=30):
    rated = np.concatenate([random.choice(items, EACH, replace=False) for _ in range(USERS)])
    write_dataset(pd.DataFrame({"user_id": USER_OF_ROW, "item_id": rated, "rating": ratings}), name)


def held_out_error(run):
    return (predictions(run.model, run.test) - run.test.dataset[:]["rating"]).square().mean().sqrt()


def loss_of_everyone(model):
    return model.calculate_loss(Interaction({"user_id": model.shared_users()}))


def item_without(model, row):
    """The row's item as [bias, vector], by a ridge regression on its other ratings."""
    (users, items), targets = model.target_rows.ids, model.target_rows.targets
    others = items == items[row]
    others[row] = False
    raters = model.target.tables[USER][users[others]]
    x = torch.column_stack([torch.ones_like(raters[:, 0]), raters[:, 1:]])
    ridge = LAMBDA * torch.eye(x.shape[1], device=x.device)
    return torch.linalg.solve(x.T @ x + ridge, x.T @ (targets[others] - raters[:, 0]))


def test_the_loss_has_both_errors_of_items_solved_without_the_row(source):
    model = fit("NMACDR", epochs=2, absolute_error_weight=0.5, **SMALL).model
    rows = model.target_rows
    items = torch.stack([item_without(model, row) for row in range(len(rows.targets))])
    users = model(rows.ids[USER])
    errors = items[:, 0] + users[:, 0] + (users[:, 1:] * items).sum(dim=1) - rows.targets
    expected = errors.square().mean() + 0.5 * errors.abs().mean()
    torch.testing.assert_close(loss_of_everyone(model), expected, rtol=1e-4, atol=0)


@in_both_ways
def test_leaving_one_out_sees_through_item_biases_that_are_noise(random, way):
    """With few ratings an item, its bias seems to predict them, because it was made of them."""
    write_domain("other", random.normal(size=USERS * EACH), random)
    write_domain("toy", random.normal(size=USERS * EACH), random, items=700)
    run = fit("NMACDR", **SMALL, **way)
    # Nothing can be predicted here. Trusting the biases would give 0.5.
    assert predictions(run.model, run.test).std() < 0.3


@in_both_ways
def test_the_absolute_error_moves_predictions_from_the_mean_towards_the_median(random, way):
    write_domain("other", random.normal(size=USERS * EACH), random)
    write_domain("toy", np.tile([1.0] * 2 + [5.0] * 8, USERS), random)
    run = fit("NMACDR", absolute_error_weight=1.0, **SMALL, **way)
    # e^2 + |e| is least at  mean + deviation * (share above - share below) / 2.
    best = 4.2 + 1.6 * (0.8 - 0.2) / 2
    assert predictions(run.model, run.test).mean().item() == pytest.approx(best, abs=0.2)


def test_the_encoder_reads_the_users_own_ratings_and_marks_the_neighbours_items(source):
    run = fit("NMACDR", epochs=1, history_length=20, **SMALL)
    model, user = run.model, run.dataset.token2id("user_id", "u1")
    standardised = (source.rating - source.rating.mean()) / source.rating.std(ddof=0)
    own = standardised.set_axis(source.item_id)[(source.user_id == "u1").to_numpy()]
    history = model.histories[user].tolist()
    names = run.dataset.source.id2token("item_id", history)
    assert len(set(names) - {*own.index, "[PAD]"}) == 5
    of_bias, of_rating, of_borrowed = model.details.weight.T
    expected = [
        item[1:] + item[0] * of_bias + (float(own[name]) * of_rating if name in own else of_borrowed)
        for name, item in zip(names, model.source.tables[ITEM][history], strict=True)
    ]
    torch.testing.assert_close(model.embed(torch.tensor([user]))[0], torch.stack(expected))


def test_the_loss_trains_the_vectors_of_the_rating_and_of_the_mark(source):
    model = fit("NMACDR", epochs=1, linear_start=False, **SMALL).model
    (gradient,) = torch.autograd.grad(loss_of_everyone(model), model.details.weight)
    assert gradient.any(dim=0).tolist() == [True] * 3


def test_the_habits_are_shrunken_means_of_four_traits_of_a_users_ratings(source):
    run = fit("NMACDR", epochs=1, **SMALL)
    users = run.dataset.token2id("user_id", source.user_id.tolist())
    items = run.dataset.source.token2id("item_id", source.item_id.tolist())
    user_bias, item_bias = (table[:, 0].cpu().numpy() for table in run.model.source.tables)
    standardised = (source.rating - source.rating.mean()) / source.rating.std(ddof=0)
    surprise = standardised - user_bias[users] - item_bias[items]
    traits = pd.DataFrame(
        {
            "gives the top rating": (source.rating == 5).astype(float),
            "strays": surprise.abs(),
            "follows the crowd": surprise * item_bias[items],
            "picks liked items": item_bias[items],
        }
    )
    by_user = (0.5 * (traits - traits.mean()) / traits.std(ddof=0)).groupby(users)
    expected = by_user.sum() / (by_user.count() + 5)
    habits = run.model.source_vectors.cpu().numpy()[expected.index, -4:]
    np.testing.assert_allclose(habits, expected, atol=1e-4)


@in_both_ways
def test_habits_carry_over_what_no_bias_shows(random, way):
    """All have the same mean in the source. Those who give extreme ratings there are kind in the target."""
    is_extreme = USER_OF_ROW % 2
    write_domain("other", 3 + np.tile([-1, 1], USERS * EACH // 2) * (0.5 + 1.5 * is_extreme), random)
    write_domain("toy", 2 + 2 * is_extreme + 0.1 * random.normal(size=USERS * EACH), random)
    # The vectors and the encoder get no other way to tell them apart.
    blind = {"source_lambdas": [LAMBDA, 1e4, 1e4, 1e4], "read_ratings": False}
    assert held_out_error(fit("NMACDR", **SMALL | blind, **way)) < 0.5
