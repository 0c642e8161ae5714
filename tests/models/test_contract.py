"""What every model of the plugin promises. A model joins these tests by being in the registry."""

import math
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from support import (
    PRESPLIT,
    fit,
    histories,
    planted_ratings,
    predictions,
    prepare,
    raw_pairs,
    run_python,
    run_with_results,
    with_reviews,
    write_dataset,
    write_parts,
)

import recbole_ext
from recbole_ext.models.nmacdr.base import CrossDomainModel
from recbole_ext.models.registry import MODELS, predicts_ratings

from recbole.quick_start import objective_function
from recbole.trainer import HyperTuning, Trainer
from recbole.utils.case_study import full_sort_topk

SMALL_READERS = {"text_size": 6, "word_size": 4, "embedding_size": 2, "lambda_u": 4, "lambda_v": 4}
TWO_DOMAINS = [name for name, model in MODELS.items() if issubclass(model, CrossDomainModel)]
SOURCE = {"source_dataset": "other"}
GIVEN_LAMBDAS = {**SOURCE, "source_lambdas": [2] * 4, "target_lambdas": [2] * 4}
NEEDED = {name: SOURCE if name in TWO_DOMAINS else {} for name in MODELS}
# Choosing lambdas is slow, so NMACDR does it for all.
NEEDED |= {"EMCDR": GIVEN_LAMBDAS, "PTUPCDR": GIVEN_LAMBDAS, "CMF": {**SOURCE, "lambdas": [2] * 4}}
NEEDED["BiasTransfer"] = {**SOURCE, "source_lambdas": [2, 2], "target_lambdas": [2, 2]}
# Settings that take a model down other paths than its defaults do.
VARIANTS = {
    "TAMMF-paper": ("TAMMF", {"preset": "paper", "replay_interval": 2}),
    "TAMMF-temporal": ("TAMMF", {"protocol": "rating-temporal", "replay": "random", "replay_interval": 2}),
    "ITFR-paper": ("ITFR", {"preset": "paper", "protocol": "next-item-100", "batch_windows": 16}),
    "ITFR-windows": ("ITFR", {"protocol": "next-item", "MAX_ITEM_LIST_LENGTH": 5, "loss_type": "sampled"}),
    "AM_LST-paper": ("AM_LST", {"preset": "paper", "warm_up_epochs": 1}),
    "AM_LST-next": ("AM_LST", {"protocol": "next-item", "bptt_steps": 4, "loss_type": "sampled"}),
    "HARMF-paper": ("HARMF", {"preset": "paper", **SMALL_READERS}),
    "HARMF-titles": ("HARMF", {"text_field": "title", "max_words": 3, **SMALL_READERS}),
    "NMACDR-paper": ("NMACDR", {"preset": "paper", **GIVEN_LAMBDAS}),
    "SASRec-all": ("SASRec", {"protocol": "next-item", "all_positions": True, "averaging_epochs": 1}),
    "GRU4Rec-all": ("GRU4Rec", {"all_positions": True, "loss_type": "BPR"}),
}
CASES = {name: (name, NEEDED[name]) for name in MODELS} | VARIANTS
CASES |= {name: (name, SMALL_READERS) for name in ("ConvMF", "DRMF")}
RATING_MODELS = [name for name, model in MODELS.items() if predicts_ratings(model)]


def for_cases(wanted=lambda model, settings: True):
    cases = {name: case for name, case in CASES.items() if wanted(*case)}
    return pytest.mark.parametrize(("model", "settings"), cases.values(), ids=cases)


every_case = for_cases()
rating_cases = for_cases(
    lambda model, settings: model in RATING_MODELS and settings.get("protocol") != "next-item"
)
sequence_cases = for_cases(
    lambda model, settings: model not in RATING_MODELS or settings.get("protocol") == "next-item"
)
protocol_cases = for_cases(lambda model, settings: model in RATING_MODELS or "protocol" in settings)
pytestmark = pytest.mark.usefixtures("items")


@pytest.fixture
def toy(toy):
    write_dataset(toy := with_reviews(toy))
    write_dataset(planted_ratings(seed=1), "other")
    return toy


def cut_in_three(rows, model):
    """Between users, for a model that is tested on cold ones."""
    rows = rows.sort_values("user_id", kind="stable") if model in TWO_DOMAINS else rows
    return rows[:480], rows[480:540], rows[540:]


def same_state(first, second):
    first, second = first.state_dict(), second.state_dict()
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


@every_case
@pytest.mark.slow
def test_runs_through_run_recbole_and_leaves_a_model_that_reproduces_it(toy, model, settings):
    summary, table = run_with_results(model, epochs=2, **settings)
    assert summary["model"] == model
    assert all(math.isfinite(score) for score in [*summary["valid"].values(), *summary["test"].values()])
    assert set(zip(table.user_id, table.item_id, strict=True)) < set(
        zip(toy.user_id, toy.item_id, strict=True)
    )

    # The saved model needs nothing but its own folder.
    shutil.move("out/model", "moved")
    shutil.rmtree("dataset")
    loaded = recbole_ext.load("moved")
    if "prediction" in table:
        assert loaded.predict(table).tolist() == pytest.approx(table.prediction.tolist(), abs=1e-5)
    if Path("out/ranks.tsv").exists() and summary["protocol"] != "next-item-100":
        lists = loaded.recommend(k=99, as_tested=True, exclude_seen=bool(summary["protocol"]))
        ranks = pd.read_csv("out/ranks.tsv", sep="\t").merge(lists, "left", ["user_id", "item_id"])
        assert ranks.rank_x.tolist() == ranks.rank_y.tolist()

    best = loaded.recommend(["u1", "u2"], k=5)
    assert best["rank"].tolist() == [1, 2, 3, 4, 5] * 2
    assert best.merge(toy, on=["user_id", "item_id"]).empty
    newcomer = loaded.recommend(history=toy[toy.user_id == "u1"].assign(user_id="new"), k=5)
    assert (newcomer.user_id == "new").sum() == newcomer.score.notna().sum() == 5
    pd.testing.assert_frame_equal(loaded.recommend(["u1", "u2"], k=5), best)


@every_case
@torch.no_grad()
@pytest.mark.slow
def test_predict_agrees_with_full_sort_predict_and_with_itself_on_single_rows(toy, model, settings):
    with torch.enable_grad():
        run = fit(model, epochs=2, **settings)
    rows = run.test.dataset[:20].to(run.config["device"])
    scores = run.model.full_sort_predict(rows).view(len(rows), run.dataset.item_num)
    torch.testing.assert_close(scores[torch.arange(len(rows)), rows["item_id"]], run.model.predict(rows))

    rows = run.test.dataset[:].to(run.config["device"])
    alone = [run.model.predict(rows[row : row + 1]) for row in range(len(rows))]
    torch.testing.assert_close(torch.cat(alone), run.model.predict(rows))


@every_case
@pytest.mark.slow
def test_same_seed_gives_same_weights(toy, model, settings):
    first, again, other = (fit(model, epochs=2, seed=seed, **settings).model for seed in (1, 1, 2))
    assert same_state(first, again)
    assert not same_state(first, other)


@every_case
@pytest.mark.slow
def test_resuming_equals_not_stopping(toy, model, settings):
    # With no validation, the checkpoint is of the last epoch.
    settings = {**settings, "eval_step": 0}
    unbroken, stopped = fit(model, epochs=6, **settings), fit(model, epochs=3, **settings)
    resumed = prepare(model, epochs=6, **settings)
    trainer = Trainer(resumed.config, resumed.model)
    trainer.resume_checkpoint(stopped.trainer.saved_model_file)
    trainer.fit(resumed.train, resumed.valid)
    assert same_state(resumed.model, unbroken.model)


@pytest.mark.slow
def test_reloading_in_a_new_process_gives_the_same_scores(toy):
    runs = [fit(model, epochs=2, **settings) for model, settings in CASES.values()]
    script = """
import sys, torch, recbole_ext
from recbole.quick_start import load_data_and_model
for path in sys.argv[1:]:
    config, model, _, _, _, test = load_data_and_model(path)
    predict = getattr(model, "predict_ratings", model.predict)
    scores = [predict(batch[0].to(config["device"])).cpu() for batch in test]
    torch.save(torch.cat(scores), path + ".out")
"""
    run_python("-c", script, *(run.trainer.saved_model_file for run in runs))
    for run in runs:
        reloaded = torch.load(run.trainer.saved_model_file + ".out")
        torch.testing.assert_close(reloaded.detach(), predictions(run.model, run.test))


@rating_cases
@pytest.mark.slow
def test_junk_in_held_out_rows_changes_nothing_learnt(toy, model, settings):
    train, valid, test = cut_in_three(toy, model)

    def junk(rows):
        return rows.assign(rating=99.0, timestamp=rows.timestamp * 1000, review="junk word1")

    def learnt(valid, test, **more):
        write_parts(train, valid, test)
        return fit(model, epochs=3, **PRESPLIT, **settings, **more)

    assert same_state(learnt(valid, test).model, learnt(valid, junk(test)).model)

    # Validation rows may choose the epoch and the settings, so here they are given no say.
    states = []
    for parts in ((valid, test), (junk(valid), junk(test))):
        write_parts(train, *parts)
        run = prepare(model, epochs=3, **PRESPLIT, **settings)
        run.trainer.fit(run.train)
        states.append(run.model)
    assert same_state(*states)


@rating_cases
@pytest.mark.slow
def test_a_test_rating_reaches_no_prediction(toy, model, settings):
    train, valid, test = cut_in_three(toy, model)

    def predicted(test):
        write_parts(train, valid, test)
        run = fit(model, epochs=2, **PRESPLIT, **settings)
        return predictions(run.model, run.test)

    assert torch.equal(predicted(test), predicted(test.assign(rating=99.0, review="junk word1")))


@rating_cases
def test_users_and_items_with_no_training_rows_get_finite_predictions(toy, model, settings):
    train, valid, test = cut_in_three(toy, model)
    cold = pd.DataFrame({"user_id": ["new", test.user_id.iloc[0], "new"], "item_id": ["i1", "new", "new"]})
    write_parts(train, valid, cold.assign(rating=3.0, timestamp=toy.timestamp.max()))
    run = fit(model, epochs=2, **PRESPLIT, **settings)
    assert predictions(run.model, run.test).isfinite().tolist() == [True] * 3


@sequence_cases
def test_junk_in_held_out_events_changes_nothing_learnt(toy, items, model, settings):
    # The held-out events come last in the file, so that other items there leave the numbering alone.
    toy = toy.assign(timestamp=toy.timestamp + 1000 * toy.index).sort_values("timestamp")
    held_out = toy.groupby("user_id").tail(2)
    train = toy.drop(held_out.index)
    states = []
    junk = held_out.assign(item_id=held_out.item_id[::-1].to_numpy(), timestamp=held_out.timestamp * 1000)
    for rows in (held_out, junk):
        write_dataset(pd.concat([train, rows]))
        run = prepare(model, epochs=2, **settings)
        run.trainer.fit(run.train)
        states.append(run.model)
    assert same_state(*states)


@sequence_cases
@torch.no_grad()
def test_neither_padding_nor_the_target_reaches_a_score(toy, model, settings):
    with torch.enable_grad():
        run = fit(model, epochs=1, **settings)
    rows = run.train.dataset[:200].to(run.config["device"])
    scores = run.model.full_sort_predict(rows)
    padding = rows["item_id_list"] == 0
    rows["item_id_list"][padding], rows["timestamp_list"][padding] = 7, 1e9
    rows["item_id"], rows["timestamp"] = rows["item_id"].flip(0), rows["timestamp"] * 1000
    torch.testing.assert_close(run.model.full_sort_predict(rows), scores)


@sequence_cases
def test_equal_times_short_histories_and_unseen_items_get_finite_scores(toy, model, settings):
    short = histories([[1], [1, 2], [1, 2, 99]]).assign(user_id=lambda rows: "short_" + rows.user_id)
    write_dataset(pd.concat([toy, short.assign(rating=3.0)]).assign(timestamp=0))
    run = fit(model, epochs=2, **settings)
    for part in (run.train, run.test):
        assert run.model.full_sort_predict(part.dataset[:].to(run.config["device"])).isfinite().all()


@pytest.mark.parametrize("model", RATING_MODELS)
@pytest.mark.slow
def test_equal_ratings_at_one_moment_are_predicted_exactly(model):
    write_dataset(with_reviews(planted_ratings()).assign(rating=4.0, timestamp=0))
    write_dataset(planted_ratings().assign(rating=2.0), "other")
    summary, _ = run_with_results(model, epochs=3, **NEEDED[model])
    assert summary["test"]["rmse"] == 0


@protocol_cases
@pytest.mark.parametrize("users", [["u3"], ["u3", "u7"]])
@pytest.mark.slow
def test_full_sort_topk_leaves_out_seen_items(toy, model, settings, users):
    run = fit(model, epochs=1, **settings)
    ids = run.dataset.token2id("user_id", users)
    scores, items = full_sort_topk(ids, run.model, run.test, k=5, device=run.config["device"])
    seen = {*raw_pairs(run.train.dataset), *raw_pairs(run.valid.dataset)}
    assert scores.shape == (len(users), 5)
    assert scores.isfinite().all()
    for user, row in zip(users, run.dataset.id2token("item_id", items.cpu().numpy()), strict=True):
        assert not {(user, item) for item in row} & seen


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.slow
def test_hyper_tuning_takes_the_name(toy, model):
    source = "source_dataset: other\n" * (model in TWO_DOMAINS)
    Path("fixed.yaml").write_text(f"model: {model}\ndataset: toy\nepochs: 1\n" + source)
    tuning = HyperTuning(
        objective_function, params_dict={"choice": {"seed": [1, 2]}}, fixed_config_file_list=["fixed.yaml"]
    )
    tuning.run()
    scores = [result["best_valid_score"] for result in tuning.params2result.values()]
    assert len(set(scores)) == 2
    assert tuning.best_score == (min if model in RATING_MODELS else max)(scores)
