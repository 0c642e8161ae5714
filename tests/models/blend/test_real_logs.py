"""Blend after a cut by date, and the two baselines that only count."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from shops import DAY, by_habit, in_genres, in_season, numbers, orders, views_and_purchases, visits
from support import REPOSITORY, START, fit, run_with_results, write_dataset

from recbole_ext import load, refit
from recbole_ext.ranking.timed import fitting, growing, learning, trees
from recbole_ext.ranking.timed.examples import Examples

FRESH = {"protocol": "by-date", "eval_args": {"split": {"RS": [0.95, 0, 0.05]}}, "exclude_seen": False}


def ndcg(model, **settings):
    return run_with_results(model, **FRESH | settings)[0]["test"]["ndcg@10"]


@pytest.mark.parametrize("model", ["Blend", "RecentPop", "BuyAgain"])
def test_guests_and_newcomers_get_what_sells_now(model):
    write_dataset(orders(in_season, each=10))
    assert model == "BuyAgain" or ndcg(model) > 0.2 + ndcg("Pop")
    run_with_results(model, **FRESH)
    saved = load("out")
    for lists in (
        saved.recommend("guest", 5, unknown="popular"),
        saved.recommend(history=pd.DataFrame({"item_id": ["i130"]}), k=6),
    ):
        assert len(set(numbers(lists)) & set(range(45, 50))) >= 4


def test_guests_get_what_sells_now_after_any_split():
    write_dataset(orders(in_season, each=10))
    run_with_results("Blend", protocol="top-n")
    assert set(numbers(refit("out", "final").recommend("guest", 5, unknown="popular"))) == set(range(45, 50))


def test_habits_are_found_and_buy_again_orders_them_by_their_faded_count():
    write_dataset(orders(by_habit, each=12))
    assert ndcg("Blend") > ndcg("BuyAgain") - 0.01 > 0.35 > ndcg("RecentPop")
    history = pd.DataFrame(
        {"item_id": ["i1", "i1", "i1", "i2"], "timestamp": START + DAY * np.array([50, 51, 52, 99])}
    )
    for days, order in ((1000, [1, 2]), (5, [2, 1])):
        run_with_results("BuyAgain", **FRESH, half_life_days=days)
        assert numbers(load("out").recommend(history=history, k=2)) == order


@pytest.mark.parametrize("targets", ["period", "each-event"])
def test_the_order_of_a_baskets_lines_changes_no_list(targets):
    rows, lists = orders(lambda *given: [*in_genres(*given), *by_habit(*given)]), []
    history = pd.DataFrame({"item_id": ["i1", "i13", "i25"], "timestamp": START + 101 * DAY})
    for seed in (0, 1):
        shuffled = rows.sample(frac=1, random_state=seed).sort_values("timestamp", kind="stable")
        write_dataset(shuffled)
        run_with_results("Blend", **FRESH, targets=targets)
        saved, lines = load("out"), history[:: 1 - 2 * seed]
        answers = (
            saved.recommend(),
            saved.recommend(history=lines),
            saved.update(lines.assign(user_id="u1")).recommend("u1"),
        )
        lists.append(pd.concat(answers, ignore_index=True))
    pd.testing.assert_frame_equal(*lists, atol=1e-4)


def test_events_with_no_times_keep_their_order():
    write_dataset(visits())
    run_with_results("Blend", **FRESH, targets="each-event")
    for items, following in ((["i5", "i20"], 21), (["i20", "i5"], 6)):
        history = pd.DataFrame({"item_id": items})
        assert numbers(load("out").recommend(history=history, k=1)) == [following]
        assert numbers(load("out").update(history.assign(user_id="new")).recommend("new", 1)) == [following]


def test_new_items_enter_lists_by_their_text_and_by_how_earlier_ones_did():
    """Each genre gets a new item every five days, which its fans then buy."""
    write_dataset(orders(lambda random, user, day: [100 * (user % 4) + day // 5], users=240, each=8))
    items = [100 * genre + number for genre in range(4) for number in range(20)]
    titles = pd.DataFrame(
        {"item_id": [f"i{item}" for item in items], "title": [f"genre{item // 100} thing" for item in items]}
    )
    write_dataset(titles, suffix="item")
    cut = {"valid_from": START + 95 * DAY, "test_from": START + 95 * DAY, "eval_args": {}}
    without, with_text = (ndcg("Blend", **cut, use_content=on) for on in (False, True))
    assert with_text > 0.9 > 0.7 > without
    added = pd.DataFrame({"item_id": ["a", "b"], "title": ["genre1 thing", "genre2 thing"]})
    model = refit("out", "final").update(items=added)
    assert [model.recommend(user, 1).item_id[0] for user in ("u1", "u2")] == ["a", "b"]


def test_learnt_weights_of_the_kinds_beat_equal_ones():
    write_dataset(views_and_purchases())
    settings = {"targets": "each-event", "target_events": "purchase"}
    equal, learnt = (ndcg("Blend", **settings, event_weights=each) for each in ({"view": 1}, "auto"))
    assert learnt > 0.95 and learnt > equal + 0.03
    explanation = load("out").explain("u1", load("out").recommend("u1", 1).item_id[0])
    assert explanation.tables["signals that put it in the list"].signal.str.contains("'cart'").any()


def test_no_signal_at_a_cut_has_seen_a_later_event(monkeypatch):
    write_dataset(orders(by_habit))
    cuts, examples_of = [], fitting.examples_of

    def noted(arrays, holdout, *others):
        cuts.append((arrays["clock"][0], holdout.histories.events.seconds.max()))
        return examples_of(arrays, holdout, *others)

    monkeypatch.setattr(fitting, "examples_of", noted)
    last = fit("Blend", **FRESH).model.added_blend.arrays["signals.clock"][0]
    assert last > cuts[0][0] > cuts[1][0] > cuts[2][0] and all(fitted >= read for fitted, read in cuts)


def made_up_examples(is_hit_by, count=600, seed=0):
    torch.manual_seed(seed)
    values, everything = torch.randn(count, 20, 2), torch.ones(count, 20, dtype=torch.bool)
    is_hit = torch.nn.functional.one_hot(is_hit_by(values).argmax(dim=1), 20).bool()
    gates = torch.eye(4)[0].repeat(count, 1)
    return Examples(
        values, gates, torch.zeros(count, 1), torch.zeros(count, 20), everything, is_hit, is_hit.sum(1)
    )


@pytest.mark.parametrize(
    ("truth", "has_trees"), [(lambda x: x[..., 0] * x[..., 1], True), (lambda x: x.sum(2), False)]
)
def test_trees_are_kept_only_where_a_weighted_sum_falls_short(truth, has_trees):
    latest, earlier, first = made_up_examples(truth), made_up_examples(truth, seed=1), torch.zeros(4, 2)
    found = learning.fit_trees(latest, earlier, first, learning.fit_weights(earlier, first))
    assert bool(found) == has_trees


def test_the_trees_are_read_as_lightgbm_reads_them():
    import lightgbm

    values = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
    settings = {"max_depth": growing.DEPTH, "num_leaves": 7, "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(values, values.prod(axis=1)), 5)
    arrays = growing._as_arrays([tree["tree_structure"] for tree in booster.dump_model()["tree_info"]])
    np.testing.assert_allclose(
        trees.Trees(arrays).leaf_values(values).sum(axis=0), booster.predict(values), atol=1e-5
    )


def test_without_a_working_lightgbm_the_blend_has_no_trees(monkeypatch, caplog, tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('libomp is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    examples = made_up_examples(lambda x: x[..., 0] * x[..., 1])
    assert learning.fit_trees(examples, examples, *torch.zeros(2, 4, 2)) == {}
    assert "libomp is missing" in caplog.text


def test_a_blend_with_trees_serves_what_it_tested_and_its_reasons_add_up(monkeypatch):
    write_dataset(orders(by_habit, each=12))
    monkeypatch.setattr(learning, "_FEWEST_LISTS_FOR_TREES", 10)
    monkeypatch.setattr(learning, "_CAUTION", -100)
    _, ranks = run_with_results("Blend", table="ranks", **FRESH)
    saved = load("out")
    tested = ranks.merge(saved.recommend(k=200, as_tested=True), "left", ["user_id", "item_id"])
    assert (tested.rank_x == tested.rank_y).mean() > 0.99
    best = saved.recommend("u1", 1).iloc[0]
    parts = saved.explain("u1", best.item_id).tables["signals that put it in the list"]
    assert "trees" in set(parts.signal) and parts.adds.sum() == pytest.approx(best.relevance, abs=1e-3)
    assert "signals.tree_leaves" not in fit("Blend", **FRESH, use_trees=False).model.added_blend.arrays


@pytest.mark.parametrize("model", ["Blend", "BuyAgain"])
def test_a_stored_model_of_a_log_answers_as_it_did(model):
    folder = REPOSITORY / "tests/stored/logs-v5"
    stored = json.loads((folder / "answers.json").read_text())[model]
    answer = load(folder / model).recommend(["u1", "u2", "guest"], 5, unknown="popular")
    assert answer.item_id.tolist() == stored["item_id"]
    assert answer.relevance.tolist() == pytest.approx(stored["relevance"], rel=1e-3, abs=1e-4)
