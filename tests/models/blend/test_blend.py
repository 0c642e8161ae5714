"""Blend as a model, and as an addition to other models."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import (
    PRESPLIT,
    START,
    fit,
    histories,
    in_a_notebook,
    prepare,
    run_with_results,
    write_dataset,
    write_parts,
)

import recbole_ext
from recbole_ext import SettingError, compare, load, refit, tune
from recbole_ext.cli import main
from recbole_ext.training import blend_trainer

from recbole.quick_start import load_data_and_model, run_recbole

SMALL = {"epochs": 2, "learning_rate": 0.02}
SEQUENCES = {"protocol": "next-item", "hidden_size": 8, "inner_size": 8, "MAX_ITEM_LIST_LENGTH": 4, **SMALL}


def fans(seed=0, users=200):
    """Each user picks from one of ten genres of twelve items."""
    random = np.random.default_rng(seed)
    rows = histories([user % 10 * 12 + random.choice(12, 8, replace=False) for user in range(users)])
    return rows.assign(timestamp=START + random.integers(10**7, size=len(rows)))


def plots(items):
    return pd.DataFrame(
        {"item_id": [f"i{n}" for n in items], "plot": [f"genre{n // 12 % 10} film{n}" for n in items]}
    )


def genres_in(lists):
    return set(lists.item_id.str[1:].astype(int) // 12 % 10)


def ranks_agree():
    ranks = pd.read_csv("out/ranks.tsv", sep="\t")
    found = ranks.merge(load("out").recommend(k=999, as_tested=True), "left", ["user_id", "item_id"])
    return (found.rank_x == found.rank_y).mean() > 0.98


@pytest.mark.parametrize("protocol", ["top-n", "rating-temporal", "by-date", "next-item", "none", "rating"])
def test_blend_ranks_under_every_protocol_with_no_ratings_and_serves_what_it_tested(protocol):
    write_dataset(fans())
    summary, _ = run_with_results("Blend", protocol=protocol)
    assert (summary["label"], "test_alone" in summary) == ("Blend", False)
    assert summary["test"]["ndcg@10"] > 0.45
    assert ranks_agree()
    assert genres_in(load("out").recommend(history=pd.DataFrame({"item_id": ["i24", "i25"]}), k=5)) == {2}


def test_blend_needs_no_times_and_ranks_among_sampled_items():
    write_dataset(fans().drop(columns="timestamp"))
    assert run_recbole("Blend", "toy")["test_result"]["ndcg@10"] > 0.5
    write_dataset(fans())
    assert (
        run_recbole("Blend", "toy", config_dict={"protocol": "next-item-100"})["test_result"]["hit@10"] > 0.9
    )


@pytest.mark.parametrize("protocol", ["top-n", "next-item"])
def test_blend_reads_ratings_where_there_are_some(protocol):
    rows = fans()
    write_dataset(rows.assign(rating=np.random.default_rng(0).integers(1, 6, len(rows))))
    run_with_results("Blend", protocol=protocol, half_life=1e6, normalize_all=True)
    history = pd.DataFrame({"item_id": ["i0", "i1", "i12", "i13"]})
    liked, disliked = (history.assign(rating=ratings) for ratings in ([5, 5, 1, 1], [1, 1, 5, 5]))
    for ask in (
        lambda given: load("out").recommend(history=given, items=["i2"]),
        lambda given: load("out").update(events=given.assign(user_id="new")).recommend("new", items=["i2"]),
    ):
        assert ask(liked).relevance[0] > 1.1 * ask(disliked).relevance[0] > 0
    assert len(load("out").recommend(history=history)) == 10


@pytest.mark.parametrize("name", ["Blend", "FadedRidge", "ITFR"])
def test_the_links_see_times(name):
    """What comes a minute later is the next in number. What comes a month later is anything."""
    starts = np.random.default_rng(0).integers(100, size=(300, 4, 1))
    items = ((starts + np.arange(4)) % 100).reshape(300, -1)
    write_dataset(histories(items, [[2_600_000, 60, 60, 60] * 4] * 300))
    run_with_results(name, **SEQUENCES | {"blend": True} if name == "ITFR" else {"protocol": "next-item"})
    saved, history = load("out"), pd.DataFrame({"item_id": ["i10", "i50"]})
    near, far = (
        saved.recommend(history=history.assign(timestamp=[START, START + gap]), k=99)
        .set_index("item_id")
        .relevance
        for gap in (60, 2_600_000)
    )
    assert near["i11"] > far["i11"] + 0.05 * abs(far["i11"])


def test_under_cold_item_new_items_are_ranked_by_their_text():
    write_dataset(fans())
    write_dataset(plots(range(120)), suffix="item")
    found, blind = (
        run_with_results("Blend", protocol="cold-item", use_content=on)[0] for on in (True, False)
    )
    assert found["test"]["ndcg@10"] > 0.7 > 0.3 > blind["test"]["ndcg@10"]


@pytest.mark.parametrize("is_split", [False, True])
def test_only_the_reviews_of_training_rows_are_read(is_split):
    rows = fans().sort_values("timestamp")
    states = []
    for secret in ("plain", "secret"):
        is_held_out = rows.index.isin(rows.groupby("user_id").tail(2).index)
        genre = "genre" + (rows.item_id.str[1:].astype(int) // 12).astype(str)
        reviewed = rows.assign(comment=genre.where(~is_held_out, secret + rows.item_id))
        write_dataset(reviewed)
        write_parts(reviewed[~is_held_out], reviewed[is_held_out][::2], reviewed[is_held_out][1::2])
        run = prepare("Blend", text_field="comment", **PRESPLIT if is_split else {"protocol": "next-item"})
        states.append(run.model.item_features(run.parts[0])[0].toarray())
    assert states[0].shape == (121, 10)
    assert np.array_equal(*states)


@pytest.mark.parametrize("search", ["exact", "lsh"])
def test_under_cold_user_neighbours_in_the_source_make_the_list(search):
    write_dataset(fans())
    write_dataset(fans(seed=1), "other")
    summary, _ = run_with_results(
        "Blend", source_dataset="other", list_neighbours=30, neighbour_search=search
    )
    assert (summary["protocol"], summary["test"]["ndcg@10"] > 0.7) == ("cold-user", True)
    saved = load("out")
    assert saved._network.scorer.model.added_blend.rankers["signals"].neighbours._search._by_lsh == (
        search == "lsh"
    )
    best = saved.recommend(history=pd.DataFrame({"item_id": ["i24", "i25"]}), k=5)
    assert genres_in(best) == {2}
    assert "neighbours who put it in the list" in saved.explain("u2", best.item_id[0]).tables


def test_blend_is_updated_explained_and_refitted():
    write_dataset(fans())
    write_dataset(plots(range(120)), suffix="item")
    run_with_results("Blend")
    events = pd.DataFrame({"user_id": "new", "item_id": ["i36", "i37"]})
    load("out").update(events=events, items=plots([156])).save("live")
    for model in (load("live"), refit("live", "final")):
        assert genres_in(model.recommend("new", 8)) == {3}
    assert "i156" in set(load("live").recommend("new", 11).item_id)
    reasons = load("live").explain("new", "i40").tables["past items that put it in the list"]
    assert set(reasons.item_id) == {"i36", "i37"}


def test_after_a_random_split_a_time_does_not_cut_the_history():
    write_dataset(fans())
    run_with_results("Blend")
    best = load("out").recommend("u1", 1)
    asked = pd.concat([best] * 3).assign(timestamp=START + np.array([0, 5, 10]) * 10**6)
    assert load("out").predict(asked).tolist() == pytest.approx([best.score[0]] * 3)


def test_blend_is_tuned_and_compared_and_rows_say_what_ran():
    write_dataset(fans())
    assert len(tune("Blend", "toy", trials=2).trials) == 2
    found = compare(
        ["Blend", "BPR:blend=True", "BPR", "TAMMF:time_decay=False:blend=True"],
        "toy",
        seeds=1,
        protocol="top-n",
        epochs=1,
    )
    assert found.summary.model.tolist() == [
        "Pop",
        "Blend",
        "BPR+Blend",
        "BPR",
        "TAMMF+Blend:time_decay=False",
    ]
    alone = found.summary.set_index("model")["ndcg@10"]["BPR"]
    assert f"BPR+Blend: Its lists are a blend's. BPR alone has ndcg@10 {alone:.4f}." in found.notes


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("BPR", SMALL),
        ("BPR", {"protocol": "next-item", **SMALL}),
        ("LightGCN", {"protocol": "by-date", **SMALL}),
        ("EASE", {"protocol": "top-n"}),
        ("NeuMF", {"protocol": "top-n", **SMALL}),
        ("FM", {"protocol": "top-n", **SMALL}),
        ("BiasedMF", {"protocol": "rating-temporal", **SMALL}),
        ("SASRec", {**SEQUENCES, "all_positions": True}),
        ("GRU4Rec", {"embedding_size": 8, "MAX_ITEM_LIST_LENGTH": 4, **SMALL}),
        ("Mine", SEQUENCES),
    ],
)
def test_any_ranker_joins_a_blend_and_is_reported_alone_too(name, settings, monkeypatch):
    rows = fans()
    write_dataset(rows.assign(rating=np.random.default_rng(0).integers(1, 6, len(rows))))
    recbole_ext.register_model(in_a_notebook())
    if "protocol" not in settings:
        settings = settings | {"load_col": {"inter": ["user_id", "item_id", "timestamp"]}}
    plain, _ = run_with_results(name, **settings)
    # Both halves count, whatever validation would say.
    monkeypatch.setattr(
        blend_trainer.BlendTrainer, "_weights", lambda self, train, _: self._scales(train).tolist()
    )
    blended, _ = run_with_results(name, blend=True, **settings)
    assert (plain["label"], blended["label"], blended["model"]) == (name, f"{name}+Blend", name)
    if name not in ("FM", "BiasedMF"):
        # For those two, the error of the ratings picks the epoch.
        assert blended["test_alone"] == {metric: plain["test"][metric] for metric in blended["test_alone"]}
    assert min(blended["blend_weights"].values()) > 0
    saved = load("out")
    assert repr(saved).startswith(f"<{name}+Blend of")
    if name != "GRU4Rec":
        assert ranks_agree()
    best = saved.recommend("u1", 3)
    if name not in ("FM", "BiasedMF"):
        assert saved.predict(best).tolist() == pytest.approx(best.score.tolist(), rel=1e-3, abs=1e-4)
        parts = saved.explain("u1", best.item_id[0])
        assert parts.tables["parts of the score"].score.sum() == pytest.approx(
            parts.score, rel=1e-3, abs=1e-4
        )
    assert saved.explain("u1", best.item_id[0]).model == f"{name}+Blend"


@pytest.mark.parametrize(
    ("name", "weights"), [("GRU4Rec", [1e-6, 1]), ("SASRec", [1e-6, 1]), ("NeuMF", [0, 1])]
)
def test_a_user_whom_recboles_model_lacks_gets_the_list_of_their_own_events(name, weights, monkeypatch):
    write_dataset(fans())
    monkeypatch.setattr(blend_trainer.BlendTrainer, "_weights", lambda *_: weights)
    run_with_results(name, blend=True, **{"protocol": "top-n", **SMALL} if name == "NeuMF" else SEQUENCES)
    history = pd.DataFrame({"item_id": ["i24", "i25"], "timestamp": [START, START + 60]})
    asked, updated = (
        load("out").recommend(history=history, k=5),
        load("out").update(history.assign(user_id="new")),
    )
    assert genres_in(asked) == {2}
    assert updated.recommend("new", 5).relevance.tolist() == pytest.approx(asked.relevance.tolist(), rel=1e-3)


def test_the_reasons_are_those_of_the_list_even_for_a_tested_pair():
    write_dataset(fans())
    _, ranks = run_with_results("Blend", protocol="by-date", exclude_seen=False)
    saved, (user, item) = load("out"), ranks.iloc[0][["user_id", "item_id"]]
    (relevance,) = saved.recommend(user, items=[item]).relevance
    assert f"Its relevance for a list is {relevance:.3f}," in saved.explain(user, item).notes[-1]


@pytest.mark.slow
def test_the_contract_holds_for_a_model_with_a_blend():
    assert len(recbole_ext.check_model(in_a_notebook(), protocol="next-item", blend=True)) > 5


def test_what_blend_cannot_use_is_named(caplog):
    write_dataset(fans())
    fit("Blend", protocol="cold-item", half_life=2)
    assert "half_life has no effect" in caplog.text and "cannot tell new ones apart" in caplog.text
    for settings in ({"text_field": "nope"}, {"ridge_strength": 1e-12}):
        with pytest.raises(SettingError, match=next(iter(settings))):
            fit("Blend", **settings)


class Parity(recbole_ext.WindowModel):
    """Knows what no signal can: the next item's number has the parity of the latest event's minute."""

    defaults = {"knows": True, "protocol": "next-item", "epochs": 1}

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        odd = torch.tensor([0, *(int(item[1:]) % 2 for item in dataset.field2id_token["item_id"][1:])])
        self.register_buffer(
            "vectors", torch.eye(2)[odd] if config["knows"] else torch.randn(self.n_items, 2)
        )
        self.unused = torch.nn.Parameter(torch.zeros(()))

    def item_vectors(self, items):
        return self.vectors if items is None else self.vectors[items]

    def encode(self, items, times):
        return torch.eye(2)[(times // 60 % 2).long()] + 0 * self.unused


def write_parities():
    random, rows = np.random.default_rng(0), []
    for user in range(400):
        items = user % 5 * 40 + random.choice(40, 8, replace=False)
        minutes = 2 * np.arange(8) + np.roll(items, -1) % 2
        rows += [
            (f"u{user}", f"i{item}", 1_700_000_040 + 60 * at) for item, at in zip(items, minutes, strict=True)
        ]
    write_dataset(pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"]))
    recbole_ext.register_model(Parity)


def test_the_blend_beats_both_halves_and_drops_a_model_that_knows_nothing():
    write_parities()
    signals = run_with_results("Blend", protocol="next-item")[0]["test"]["ndcg@10"]
    useless, _ = run_with_results("Parity", blend=True, knows=False)
    assert useless["test"]["ndcg@10"] > signals - 0.02
    both, _ = run_with_results("Parity", blend=True)
    assert both["test"]["ndcg@10"] > 1.3 * max(signals, both["test_alone"]["ndcg@10"])

    assert refit("out", "final")._network.scorer.model.added_blend.weights == both["blend_weights"]
    (checkpoint,) = sorted(Path("saved").glob("Parity*"), key=lambda path: path.stat().st_mtime)[-1:]
    assert load_data_and_model(checkpoint)[1].added_blend.weights == both["blend_weights"]


def test_the_checkpoint_of_an_interrupted_run_says_that_it_has_no_blend_and_gets_one_by_resuming(caplog):
    def interrupt(epoch, score):
        raise KeyboardInterrupt

    write_parities()
    run = prepare("Parity", blend=True)
    with pytest.raises(KeyboardInterrupt):
        run.fit(callback_fn=interrupt)
    alone = run.evaluate()
    assert "by Parity alone" in caplog.text
    resumed = fit("Parity", blend=True, resume=run.trainer.saved_model_file)
    assert resumed.evaluate()["ndcg@10"] > alone["ndcg@10"] == resumed.test_alone["ndcg@10"]


def test_with_no_validation_rows_both_halves_count():
    write_parities()
    run = fit("Parity", blend=True, eval_args={"split": {"LS": "test_only"}})
    assert min(run.model.added_blend.weights.values()) > 0


def test_a_history_that_a_caller_puts_into_a_row_is_the_one_that_is_read():
    write_dataset(fans())
    run = fit("FadedRidge")
    rows = run.test.dataset[:1]
    rows["item_id_list"][0] = int(run.dataset.token2id("item_id", "i60"))
    best = run.model.full_sort_predict(rows)[0, 1:].topk(3).indices + 1
    assert {int(item[1:]) // 12 for item in run.dataset.id2token("item_id", best)} == {5}


@pytest.mark.parametrize(
    ("name", "settings", "label"),
    [
        ("TAMMF", {}, "TAMMF"),
        ("TAMMF", {"list_readout": True}, "TAMMF"),
        ("TAMMF", {"blend": True}, "TAMMF+Blend"),
        ("HARMF", {"text_field": "title"}, "HARMF"),
        ("TAMMF", {"list_readout": False}, "TAMMF"),
        ("TAMMF", {"preset": "paper"}, "TAMMF"),
        ("TAMMF", {"preset": "paper", "blend": True}, "TAMMF+Blend"),
        ("ITFR", {}, "ITFR"),
        ("ITFR", {"item_links": True}, "ITFR+Blend"),
        ("ITFR", {"attribute_links": True}, "ITFR+Blend"),
        ("ITFR", {"blend": True}, "ITFR+Blend"),
        ("TiSASRec", {}, "TiSASRec"),
        ("AM_LST", {}, "AM_LST"),
        ("AM_LST", {"item_links": True}, "AM_LST+Blend"),
        ("Blend", {"blend": True}, "Blend"),
    ],
)
def test_the_label_says_whether_a_blend_is_added(toy, items, name, settings, label):
    run = prepare(name, **settings)
    assert (run.label, hasattr(run.model, "added_blend")) == (label, "Blend" in label)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("FM", {"threshold": {"rating": 4}}, "FM does not rank in this run, which scores only AUC, LogLoss"),
        ("BiasedMF", {}, "BiasedMF does not rank in this run.*--protocol=top-n"),
        (
            "ITFR",
            {"item_links": False, "attribute_links": False},
            "contradicts item_links and attribute_links",
        ),
        ("FadedRidge", {}, "a blend of signals already"),
        ("BPR", {"blend": "some"}, "blend"),
    ],
)
def test_a_blend_that_cannot_be_made_is_refused_before_training(toy, name, settings, message):
    with pytest.raises(SettingError, match=message):
        prepare(name, **{"blend": True} | settings)


def test_the_command_prints_the_label_and_the_score_alone(capsys):
    write_dataset(fans())
    assert (
        main(["run", "--model=BPR", "--dataset=toy", "--blend=True", "--epochs=1", "--results_dir=out"]) == 0
    )
    printed, alone = capsys.readouterr().err, json.loads(Path("out/results.json").read_text())["test_alone"]
    assert "BPR+Blend on toy" in printed
    assert f"Test, BPR alone: recall@10 {alone['recall@10']}" in printed


def test_a_model_of_ratings_is_not_asked_for_too_many_pairs(toy, monkeypatch, caplog):
    monkeypatch.setattr(blend_trainer, "MOST_PAIRS", 100)
    summary, _ = run_with_results("BiasedMF", protocol="top-n", epochs=1, blend=True)
    assert (summary["test_alone"], summary["blend_weights"]["model"]) == (None, 0)
    assert "its own lists are not scored" in caplog.text
