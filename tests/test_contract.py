"""What every model of the plugin promises. A model joins these tests by being in the registry."""

import math
from pathlib import Path

import pandas as pd
import pytest
import torch
from support import (
    PRESPLIT,
    fit,
    planted_ratings,
    predictions,
    prepare,
    raw_pairs,
    run_python,
    run_with_results,
    write_dataset,
    write_parts,
)

from recbole_ext.plugin.registry import MODELS

from recbole.quick_start import objective_function
from recbole.trainer import HyperTuning, Trainer
from recbole.utils.case_study import full_sort_topk

# Settings that take a model down other paths than its defaults do.
VARIANTS = {
    "TAMMF-paper": ("TAMMF", {"preset": "paper", "replay_interval": 2}),
    "TAMMF-temporal": ("TAMMF", {"protocol": "rating-temporal", "replay": "random", "replay_interval": 2}),
}
CASES = {name: (name, {}) for name in MODELS} | VARIANTS
every_case = pytest.mark.parametrize(("model", "settings"), CASES.values(), ids=CASES)
every_model = pytest.mark.parametrize("model", MODELS)


def same_state(first, second):
    first, second = first.state_dict(), second.state_dict()
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


@every_case
def test_runs_through_run_recbole(toy, model, settings):
    summary, table = run_with_results(model, epochs=2, **settings)
    assert summary["model"] == model
    assert all(math.isfinite(score) for score in [*summary["valid"].values(), *summary["test"].values()])
    assert set(zip(table.user_id, table.item_id, strict=True)) < set(
        zip(toy.user_id, toy.item_id, strict=True)
    )


@every_case
@torch.no_grad()
def test_predict_agrees_with_full_sort_predict(toy, model, settings):
    with torch.enable_grad():
        run = fit(model, epochs=2, **settings)
    rows = run.test.dataset[:20].to(run.config["device"])
    scores = run.model.full_sort_predict(rows).view(len(rows), run.dataset.item_num)
    torch.testing.assert_close(scores[torch.arange(len(rows)), rows["item_id"]], run.model.predict(rows))


@every_case
def test_batch_size_changes_no_prediction(toy, model, settings):
    run = fit(model, epochs=2, **settings)
    together = predictions(run.model, run.test)
    run.config["eval_batch_size"] = 1
    assert len(run.test) == len(together)
    torch.testing.assert_close(predictions(run.model, run.test), together)


@every_case
def test_same_seed_gives_same_weights(toy, model, settings):
    first, again, other = (fit(model, epochs=2, seed=seed, **settings).model for seed in (1, 1, 2))
    assert same_state(first, again)
    assert not same_state(first, other)


@every_case
def test_resuming_equals_not_stopping(toy, model, settings):
    # With no validation, the checkpoint is of the last epoch.
    settings = {**settings, "eval_step": 0}
    unbroken, stopped = fit(model, epochs=6, **settings), fit(model, epochs=3, **settings)
    resumed = prepare(model, epochs=6, **settings)
    trainer = Trainer(resumed.config, resumed.model)
    trainer.resume_checkpoint(stopped.trainer.saved_model_file)
    trainer.fit(resumed.train, resumed.valid)
    assert same_state(resumed.model, unbroken.model)


def test_reloading_in_a_new_process_gives_the_same_scores(toy):
    runs = [fit(model, epochs=2, **settings) for model, settings in CASES.values()]
    script = """
import sys, torch, recbole_ext
from recbole.quick_start import load_data_and_model
for path in sys.argv[1:]:
    config, model, _, _, _, test = load_data_and_model(path)
    scores = [model.predict(batch[0].to(config["device"])).cpu() for batch in test]
    torch.save(torch.cat(scores), path + ".out")
"""
    run_python("-c", script, *(run.trainer.saved_model_file for run in runs))
    for run in runs:
        reloaded = torch.load(run.trainer.saved_model_file + ".out")
        torch.testing.assert_close(reloaded.detach(), predictions(run.model, run.test))


@every_case
def test_junk_in_held_out_rows_changes_nothing_learnt(toy, model, settings):
    train, valid, test = toy[:480], toy[480:540], toy[540:]

    def junk(rows):
        return rows.assign(rating=99.0, timestamp=rows.timestamp * 1000)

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


@every_case
def test_a_test_rating_reaches_no_prediction(toy, model, settings):
    def predicted(test):
        write_parts(toy[:480], toy[480:540], test)
        run = fit(model, epochs=2, **PRESPLIT, **settings)
        return predictions(run.model, run.test)

    assert torch.equal(predicted(toy[540:]), predicted(toy[540:].assign(rating=99.0)))


@every_case
def test_users_and_items_with_no_training_rows_get_finite_predictions(toy, model, settings):
    cold = pd.DataFrame({"user_id": ["new", "u1", "new"], "item_id": ["i1", "new", "new"]})
    write_parts(toy[:540], toy[540:], cold.assign(rating=3.0, timestamp=toy.timestamp.max()))
    run = fit(model, epochs=2, **PRESPLIT, **settings)
    assert predictions(run.model, run.test).isfinite().tolist() == [True] * 3


@every_model
def test_equal_ratings_at_one_moment_are_predicted_exactly(model):
    write_dataset(planted_ratings().assign(rating=4.0, timestamp=0))
    summary, _ = run_with_results(model, epochs=3)
    assert summary["test"]["rmse"] == 0


@every_case
@pytest.mark.parametrize("users", [["u3"], ["u3", "u7"]])
def test_full_sort_topk_leaves_out_seen_items(toy, model, settings, users):
    run = fit(model, epochs=1, **settings)
    ids = run.dataset.token2id("user_id", users)
    scores, items = full_sort_topk(ids, run.model, run.test, k=5, device=run.config["device"])
    seen = {*raw_pairs(run.train.dataset), *raw_pairs(run.valid.dataset)}
    assert scores.shape == (len(users), 5)
    assert scores.isfinite().all()
    for user, row in zip(users, run.dataset.id2token("item_id", items.cpu().numpy()), strict=True):
        assert not {(user, item) for item in row} & seen


@every_model
def test_hyper_tuning_takes_the_name(toy, model):
    Path("fixed.yaml").write_text(f"model: {model}\ndataset: toy\nepochs: 1\n")
    tuning = HyperTuning(
        objective_function, params_dict={"choice": {"seed": [1, 2]}}, fixed_config_file_list=["fixed.yaml"]
    )
    tuning.run()
    scores = [result["best_valid_score"] for result in tuning.params2result.values()]
    assert len(set(scores)) == 2
    assert tuning.best_score == min(scores)
