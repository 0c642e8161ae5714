"""NMACDR's and its baselines' equations, and what their parts find in planted data."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import fit, held_out_rmse, planted_ratings, predictions, write_dataset

from recbole_ext.layers.rating_graph import ITEM, USER

from recbole.data.interaction import Interaction
from recbole.utils.case_study import full_sort_topk

SOURCE = {"source_dataset": "other"}
SMALL = {**SOURCE, "embedding_size": 4, "source_lambdas": [2] * 4, "target_lambdas": [2] * 4}


@pytest.fixture
def source(toy):
    write_dataset(rows := planted_ratings(seed=1, taste=0.5), "other")
    return rows


def write_two_crowds(flipped, users=300, each=12):
    """Each crowd has a few source items of its own. If `flipped`, one crowd's taste reverses."""
    random = np.random.default_rng(0)
    taste, crowd = random.normal(size=users), np.tile([-1, 1], users // 2)
    user = np.repeat(np.arange(users), each)
    for name in ("other", "toy"):
        item = np.concatenate([random.choice(20, each, replace=False) for _ in range(users)])
        effect = taste[user] * np.tile([1, -1], 10)[item]
        if name == "other":
            telling = np.arange(len(user)) % each < 2
            item, effect = (
                np.where(telling, item % 5 + 30 + 5 * crowd[user], item),
                np.where(telling, 2 * crowd[user], effect),
            )
        elif flipped:
            effect *= crowd[user]
        rating = 5 + effect + 0.2 * random.normal(size=len(user))
        write_dataset(pd.DataFrame({"user_id": user, "item_id": item, "rating": rating}), name)


@pytest.mark.parametrize("layers", [1, 2])
def test_the_paper_form_predicts_the_bridged_vector_times_the_item(source, layers):
    run = fit("NMACDR", preset="paper", epochs=2, history_length=20, bridge_layers=layers, **SMALL)
    model, rows = run.model, run.test.dataset[:]
    source_users, source_items = (table[:, 1:] for table in model.source.tables)
    expected = []
    for user, item in zip(rows["user_id"], rows["item_id"], strict=True):
        z = source_items[model.histories[user].long()].unsqueeze(0)
        bridge = model.meta(model.encoder(z, torch.ones(1, 20, dtype=torch.bool, device=z.device))).view(4, 4)
        bridged = bridge @ source_users[user]
        if layers == 2:
            bridged = model.second_layer.linear.weight @ bridged.tanh() + model.second_layer.linear.bias
        expected.append(bridged @ model.target.tables[ITEM][item, 1:])
    torch.testing.assert_close(predictions(model, run.test), torch.stack(expected).cpu())


@pytest.mark.parametrize("model", ["NMACDR", "CMF", "BasicMF"])
def test_the_paper_form_does_not_underrate_users_with_one_source_rating(model):
    write_dataset(planted_ratings(users=150, each=10, bias=0.3))
    rows = planted_ratings(users=150, each=20, bias=0.3, seed=1)
    is_brief = rows.user_id.str[1:].astype(int) % 2 == 0
    write_dataset(rows[~is_brief | ~rows.user_id.duplicated()], "other")
    lambdas = dict.fromkeys(["lambdas"] if "MF" in model else ["source_lambdas", "target_lambdas"], [9] * 4)

    def mean_error(**settings):
        run = fit(model, preset="paper", epochs=15, embedding_size=4, **SOURCE, **lambdas, **settings)
        test = run.test.dataset
        has_one = test.source_users.bincount()[test[:]["user_id"]] == 1
        return (predictions(run.model, run.test) - test[:]["rating"])[has_one].mean()

    assert abs(mean_error()) < 0.25
    assert mean_error(shrink_to_mean=False, **{"bridge_layers": 1} if model == "NMACDR" else {}) < -0.5


def test_a_second_layer_keeps_a_solved_bridge(source):
    one, two = (fit("NMACDR", epochs=1, bridge_layers=layers, **SMALL) for layers in (1, 2))
    torch.testing.assert_close(predictions(one.model, one.test), predictions(two.model, two.test))


def test_basic_mf_reads_no_source_rating(source):
    def predicted():
        run = fit("BasicMF", lambdas=[2] * 4, **SOURCE)
        return predictions(run.model, run.test)

    first = predicted()
    write_dataset(source.assign(rating=6 - source.rating), "other")
    assert torch.equal(first, predicted())
    assert first.std() > 0.1


@pytest.mark.parametrize("search", ["lsh", "exact"])
def test_a_history_is_the_users_own_items_in_time_order_and_then_the_neighbours(source, search):
    run = fit("NMACDR", epochs=1, history_length=18, n_neighbours=3, neighbour_search=search, **SMALL)
    number = run.dataset.token2id("user_id", "u1")
    vectors = torch.nn.functional.normalize(run.model.source.tables[USER][:, 1:]).cpu()
    neighbours = run.dataset.id2token("user_id", (vectors @ vectors[number]).topk(4).indices[1:].numpy())
    own = source[source.user_id == "u1"].sort_values("timestamp", kind="stable").item_id.tolist()
    lent = source[source.user_id.isin(neighbours) & ~source.item_id.isin(own)].item_id.value_counts()
    in_file_order = source.item_id.unique().tolist()
    expected = own + sorted(lent.index, key=lambda item: (-lent[item], in_file_order.index(item)))[:3]
    assert (
        run.dataset.source.id2token("item_id", run.model.histories[number].cpu().numpy()).tolist() == expected
    )


def test_ptupcdr_reads_only_liked_items_and_borrows_none(source):
    run = fit("PTUPCDR", epochs=1, **SMALL)
    history = run.model.histories[run.dataset.token2id("user_id", "u1")].cpu().numpy()
    liked = source[(source.user_id == "u1") & (source.rating > 3)].item_id
    assert set(run.dataset.source.id2token("item_id", history[history > 0])) == set(liked) != set()


def test_bias_transfer_finds_the_multiple_across_rating_scales():
    rows = planted_ratings(users=200, noise=0.1)
    write_dataset(rows)
    write_dataset(rows.assign(rating=100 - 20 * rows.rating), "other")
    run = fit("BiasTransfer", **SOURCE)
    assert run.model.multiple.item() == pytest.approx(-1, abs=0.1)
    assert run.trainer.evaluate(run.test)["rmse"] < 0.5 * held_out_rmse(
        "Bias", protocol="cold-user", **SOURCE
    )


@pytest.mark.slow
def test_a_taste_that_all_share_is_carried_over_by_every_model_with_vectors():
    write_two_crowds(flipped=False)
    errors = [held_out_rmse(model, epochs=1, **SMALL) for model in ("NMACDR", "EMCDR")]
    errors.append(held_out_rmse("EMCDR", epochs=10, linear_start=False, learning_rate=0.01, **SMALL))
    errors.append(held_out_rmse("NMACDR", epochs=1, **SMALL | {"embedding_size": 64}))
    errors.append(held_out_rmse("CMF", lambdas=[2] * 4, **SOURCE))
    assert max(errors) < 0.5 * held_out_rmse("BiasTransfer", **SOURCE)


@pytest.mark.slow
def test_where_the_mapping_is_personal_nmacdr_beats_emcdr():
    write_two_crowds(flipped=True)
    # The item biases explain the crowds' own items, so only a history says which crowd it is from.
    settings = {**SMALL, "source_lambdas": [1e6, 0.01, 5, 5], "rating_habits": False, "epochs": 15}
    assert held_out_rmse("NMACDR", **settings) < 0.6 * held_out_rmse("EMCDR", **settings)


@pytest.mark.parametrize("model", ["NMACDR", "EMCDR", "CMF", "BiasTransfer"])
def test_junk_in_the_held_out_users_ratings_changes_no_weight(toy, source, model):
    first = fit(model, epochs=2, eval_step=0, **SOURCE)
    trained = first.dataset.id2token("user_id", first.train.dataset.inter_feat["user_id"].numpy())
    write_dataset(toy.assign(rating=toy.rating.where(toy.user_id.isin(trained), 50.0)))
    second = fit(model, epochs=2, eval_step=0, **SOURCE)
    torch.testing.assert_close(second.model.state_dict(), first.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("settings", [{}, {"preset": "paper"}, {"n_neighbours": 0}, {"encoder": "mean"}])
def test_users_with_one_source_rating_or_none_and_of_the_source_alone_are_served(source, settings):
    single = source.drop_duplicates("user_id")
    write_dataset(pd.concat([single[single.user_id != "u0"], single[:1].assign(user_id="visitor")]), "other")
    run = fit("NMACDR", epochs=2, **SMALL, **settings)
    everyone = Interaction({"user_id": torch.arange(run.dataset.user_num)}).to(run.config["device"])
    assert run.model.full_sort_predict(everyone).isfinite().all()
    visitor = run.dataset.token2id("user_id", ["visitor"])
    assert full_sort_topk(visitor, run.model, run.test, k=3, device=run.config["device"])[0].isfinite().all()
