"""The blends of TAMMF, HARMF and NMACDR, on data where only one mechanism can help."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from genres import drifting, in_genres, plots
from support import (
    REPOSITORY,
    fit,
    histories,
    planted_ratings,
    predictions,
    run_with_results,
    with_reviews,
    write_dataset,
)

from recbole_ext import DataError, SettingError, check_model, load
from recbole_ext.cli import main
from recbole_ext.data.text.tokens import tokenise
from recbole_ext.ranking import holdout, linking
from recbole_ext.ranking.signals import following

from recbole.utils.case_study import full_sort_scores

# With no head, the lists are the signals'.
BLENDED = {"blend": True, "list_readout": False, "epochs": 1}
RANKED = {"metrics": ["RMSE", "NDCG"], **BLENDED}
HARMF = {
    "text_size": 4,
    "word_size": 4,
    "embedding_size": 2,
    "lambda_u": 4,
    "lambda_v": 4,
    "user_shrinkage": 4,
    "item_shrinkage": 4,
}
NMACDR = {
    "source_dataset": "other",
    "source_lambdas": [2] * 4,
    "target_lambdas": [2] * 4,
    "list_neighbours": 30,
}


def ndcg(model, **settings):
    run = fit(model, **{**RANKED, **settings})
    return run.trainer.evaluate(run.test)["ndcg@10"]


@pytest.mark.parametrize("gap", [86_400, 0], ids=["days apart", "all at one time"])
def test_forgetting_finds_the_latest_interest(gap):
    write_dataset(drifting(gap))
    assert (
        ndcg("TAMMF", protocol="rating-temporal")
        > 0.6
        > 0.5
        > ndcg("TAMMF", protocol="rating-temporal", time_decay=False)
    )


def test_under_a_cut_by_date_the_lists_are_for_those_who_come_back(monkeypatch):
    """A first visit stays in one genre. Half of the users come back for one of the hits."""
    first, random = in_genres(1500, genres=30), np.random.default_rng(0)
    first["timestamp"] = 1e9 + 600 * pd.factorize(first.user_id)[0] + np.arange(len(first)) % 8
    back = first.drop_duplicates("user_id")[:1400:2]
    back = back.assign(item_id=random.integers(1000, 1008, len(back)), timestamp=back.timestamp + 90_000)
    write_dataset(pd.concat([first, back]))
    settings = {"protocol": "by-date", "metrics": ["NDCG"], "blend": None}
    found = min(ndcg(model, **settings) for model in ("Blend", "FadedRidge"))
    monkeypatch.setattr(holdout, "_FEWEST_RETURNING", np.inf)
    assert found > 0.05 + ndcg("FadedRidge", **settings)


def test_the_curve_learns_to_be_steeper_where_interests_are_brief(monkeypatch):
    random = np.random.default_rng(0)
    genres = [random.choice(12, 4, replace=False) for _ in range(150)]
    items = [
        np.concatenate([12 * genre + random.choice(12, 8, replace=False) for genre in own]) for own in genres
    ]
    write_dataset(histories(items, [[1] * 32] * 150).assign(rating=3.0))
    # A curve that starts nearly flat.
    settings = {"protocol": "rating-temporal", "curve_k": 30}
    learnt = ndcg("TAMMF", **settings)
    monkeypatch.setattr(following, "_learnt", lambda curve, gains: curve)
    assert learnt > 0.1 + ndcg("TAMMF", **settings)


def test_a_low_rating_counts_for_less():
    write_dataset(in_genres())
    run_with_results("TAMMF", **BLENDED)
    for ratings, genre in (([5, 5, 1, 1], 0), ([1, 1, 5, 5], 1)):
        history = pd.DataFrame({"item_id": ["i0", "i1", "i12", "i13"], "rating": ratings})
        best = load("out").recommend(history=history, k=3)
        assert {int(item[1:]) // 12 for item in best.item_id} == {genre}


def test_lists_beat_the_rating_order_also_beyond_the_items_of_the_ridge(monkeypatch):
    write_dataset(in_genres())
    monkeypatch.setattr(linking, "MOST_IN_A_RIDGE", 10)
    assert ndcg("TAMMF") > 0.5 > 0.2 > ndcg("TAMMF", blend=False)


@pytest.mark.parametrize(("model", "settings"), [("TAMMF", {}), ("HARMF", HARMF), ("NMACDR", NMACDR)])
@pytest.mark.parametrize("blend", [False, True])
def test_lists_change_no_rating_and_are_served_beside_it(toy, model, settings, blend):
    write_dataset(with_reviews(toy))
    write_dataset(planted_ratings(seed=1), "other")
    with_lists, without = (
        fit(model, epochs=2, list_readout=on, blend=on and blend, **settings) for on in (True, False)
    )
    assert torch.equal(
        predictions(with_lists.model, with_lists.test), predictions(without.model, without.test)
    )

    _, ranks = run_with_results(
        model, table="ranks", **RANKED | {"list_readout": True, "blend": blend}, **settings
    )
    saved = load("out")
    tested = ranks.merge(saved.recommend(k=99, as_tested=True), "left", ["user_id", "item_id"])
    assert tested.rank_x.tolist() == tested.rank_y.tolist()
    best, rated = (saved.recommend("u1", k=99, by=by) for by in ("relevance", "rating"))
    assert list(best)[-2:] == ["score", "relevance"]
    assert best.relevance.is_monotonic_decreasing and rated.score.is_monotonic_decreasing
    assert best.item_id.tolist() != rated.item_id.tolist()
    same = [table.set_index("item_id").sort_index()[["score", "relevance"]] for table in (best, rated)]
    pd.testing.assert_frame_equal(*same, atol=1e-5)
    with pytest.raises(SettingError, match="by is 'stars'"):
        saved.recommend("u1", by="stars")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("TAMMF", {"protocol": "top-n", "blend": True}),
        ("HARMF", {"protocol": "cold-item", "text_field": "title", **HARMF, **RANKED}),
    ],
)
def test_the_contract_holds_where_lists_are_tested(model, settings):
    assert len(check_model(model, **settings)) >= 5


def test_tammf_needs_no_ratings_under_top_n(capsys):
    write_dataset(in_genres().drop(columns=["rating", "timestamp"]))
    summary, _ = run_with_results("TAMMF", protocol="top-n", **BLENDED)
    assert (summary["test"]["ndcg@10"] > 0.5, summary["epochs_run"]) == (True, 1)
    saved = load("out")
    best = saved.recommend("u0", k=3)
    assert best.score.tolist() == best.relevance.tolist() == pytest.approx(saved.predict(best).tolist())
    assert set(saved.recommend(history=pd.DataFrame({"item_id": ["i0"]}), k=3).item_id) < {
        f"i{n}" for n in range(12)
    }
    assert main(["explain", "out", "--user=u0", "--out=why.html"]) == 0
    assert "Past items that put it in the list" in capsys.readouterr().out
    with pytest.raises(DataError, match="has no field 'rating'"):
        fit("TAMMF")


def test_under_top_n_the_error_of_ratings_picks_the_epoch_and_predict_ranks(toy):
    run = fit("TAMMF", protocol="top-n", stopping_step=1, learning_rate=0.05)
    assert len(run.trainer.train_loss_dict) < 100
    assert run.best_score == run.best_result["ndcg@10"]
    run_with_results("TAMMF", protocol="top-n", epochs=1)
    assert list(load("out").explain("u1", "i1").tables)[::2] == [
        "the user's ratings",
        "past items that put it in the list",
    ]
    rows = run.test.dataset[:1]
    scores = full_sort_scores(rows["user_id"], run.model, run.test, "cpu")
    relevance, rating = (predict(rows).item() for predict in (run.model.predict, run.model.predict_ratings))
    assert scores[0, rows["item_id"]].item() == pytest.approx(relevance, abs=0.01) != rating


def test_text_reaches_new_items_unless_it_is_shuffled():
    write_dataset(in_genres())
    write_dataset(plots(), suffix="item")
    settings = {"protocol": "cold-item", "text_field": "plot", **HARMF}
    assert ndcg("HARMF", shuffle_text=True, **settings) < 0.5
    assert run_with_results("HARMF", **RANKED, **settings)[0]["test"]["ndcg@10"] > 0.7
    saved, new = load("out"), set(pd.read_csv("out/ranks.tsv", sep="\t").item_id)
    assert set(saved.recommend(k=99, as_tested=True).item_id) == new
    # In an ordinary list they stand among the known items of their genre.
    best = saved.recommend(history=pd.DataFrame({"item_id": ["i0", "i1", "i2", "i3"], "rating": 4}), k=8)
    assert set(best.item_id[:7]) <= {f"i{item}" for item in range(4, 12)}
    assert set(best.item_id) & new
    words = saved.explain("u0", best.item_id[0]).tables["words that it shares with those items"]
    assert set(words.word.str[0]) == {"a"}


def test_descriptions_reach_new_items_where_the_model_reads_reviews():
    write_dataset(with_reviews(in_genres()))
    write_dataset(plots(), suffix="item")
    scores = [ndcg("HARMF", protocol="cold-item", shuffle_text=on, **HARMF) for on in (False, True)]
    assert scores[0] > 0.7 > 0.5 > scores[1]


def test_harmf_with_no_ratings_serves_someone_new():
    write_dataset(in_genres().drop(columns="rating"))
    write_dataset(plots(), suffix="item")
    run_with_results("HARMF", protocol="top-n", text_field="plot", **BLENDED)
    best = load("out").recommend(history=pd.DataFrame({"item_id": ["i0"]}), k=3)
    assert {int(item[1:]) // 12 for item in best.item_id} == {0}


def test_html_in_reviews_is_decoded(toy):
    assert tokenise("A &#34;big&#34; amp<br />for &amp;lt; 5, if x<y or z>1", 9, True) == [
        "a",
        "big",
        "amp",
        "for",
        "5",
        "if",
        "x",
        "y",
        "or",
    ]
    write_dataset(toy.assign(review="caf&eacute;<br>"))
    vocabularies = [fit("HARMF", epochs=1, decode_html=on, **HARMF).model.vocabulary for on in (True, False)]
    assert vocabularies == [["café"], ["caf", "eacute", "br"]]


@pytest.mark.parametrize("search", ["exact", "lsh"])
def test_neighbours_lend_cold_users_their_items(search):
    write_dataset(in_genres())
    write_dataset(in_genres(seed=1), "other")
    settings = {**NMACDR, "neighbour_search": search}
    assert ndcg("NMACDR", blend=False, **settings) < 0.2
    assert run_with_results("NMACDR", **RANKED, **settings)[0]["test"]["ndcg@10"] > 0.7
    saved = load("out")
    best = saved.recommend(history=pd.DataFrame({"item_id": ["i24", "i25"], "rating": 4}), k=5)
    assert {int(item[1:]) // 12 for item in best.item_id} == {2}
    neighbours = saved.explain("u2", best.item_id[0]).tables["neighbours who put it in the list"]
    assert {int(user[1:]) % 10 for user in neighbours.user_id[:3]} == {2}


def test_attention_prefers_the_nearer_of_many_neighbours():
    write_dataset(in_genres())
    # Everyone shares one source item, so everyone is a neighbour.
    write_dataset(pd.concat([in_genres(seed=1), histories([[999, 998]] * 200).assign(rating=3.0)]), "other")
    settings = {**NMACDR, "list_neighbours": 200}
    assert ndcg("NMACDR", **settings) > 0.2 + ndcg("NMACDR", encoder="mean", **settings)


def test_where_neighbours_add_nothing_the_list_is_by_popularity():
    random, shares = np.random.default_rng(0), 1 / np.arange(1, 81)
    picks = [random.choice(80, 8, replace=False, p=shares / shares.sum()) for _ in range(300)]
    write_dataset(histories(picks).assign(rating=3.0))
    write_dataset(in_genres(300), "other")
    assert ndcg("NMACDR", **NMACDR) == pytest.approx(
        ndcg("Pop", blend=False, protocol="cold-user", source_dataset="other", metrics=["NDCG"]), abs=0.005
    )


def test_the_reasons_add_up_to_the_relevance():
    write_dataset(drifting(86_400))
    run_with_results("TAMMF", protocol="rating-temporal", **BLENDED)
    saved = load("out")
    best = saved.recommend("u1", k=1).iloc[0]
    explanation = saved.explain("u1", best.item_id)
    reasons = explanation.tables["past items that put it in the list"]
    whole, *parts = map(float, re.findall(r"-?\d+\.\d+", explanation.notes[-1]))
    assert whole == pytest.approx(best.relevance, abs=1e-3)
    assert 0.8 < reasons.adds.sum() / (whole - sum(parts)) < 1.2
    assert int(reasons.item_id[0][1:]) // 12 == int(best.item_id[1:]) // 12


def test_weak_lists_are_called_so_once(toy, caplog):
    run_with_results("BiasedMF", epochs=1)
    saved = load("out")
    saved.recommend("u1", by="rating")
    assert "weak" not in caplog.text
    assert saved.recommend("u1").equals(saved.recommend("u1", by="rating"))
    saved.recommend("u2")
    assert caplog.text.count("Such lists are weak") == 1


@pytest.mark.parametrize("name", ["TAMMF", "HARMF", "NMACDR"])
def test_a_model_of_the_first_format_keeps_its_order_and_its_columns(name):
    best = load(REPOSITORY / "tests/stored/models-v1" / name).recommend("u1")
    assert "relevance" not in best
    assert best.score.is_monotonic_decreasing
