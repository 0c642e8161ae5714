import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import PRESPLIT, prepare, raw_pairs, run_with_results, write_dataset, write_parts

from recbole_ext import SettingError
from recbole_ext.training.results import rank_of_targets

from recbole.quick_start import load_data_and_model
from recbole.trainer import Trainer

TIMED = {"load_col": {"inter": ["user_id", "item_id", "timestamp"]}, "MAX_ITEM_LIST_LENGTH": 5}


def test_results_describe_the_run(toy, caplog):
    caplog.set_level("INFO")
    summary, table = run_with_results("TAMMF", epochs=3, seed=7)
    assert {key: summary[key] for key in ("format_version", "model", "dataset", "protocol", "seed")} == {
        "format_version": 1,
        "model": "TAMMF",
        "dataset": "toy",
        "protocol": "rating",
        "seed": 7,
    }
    assert summary["epochs_run"] == 3
    assert summary["train_seconds"] > 0
    assert summary["valid"].keys() == summary["test"].keys() == {"rmse", "mae"}
    assert summary["config"]["curve_k"] == 1.84
    assert summary["versions"]["torch"] == torch.__version__
    assert summary["split_fingerprint"] in caplog.text
    assert list(table) == ["user_id", "item_id", "rating", "prediction"]
    assert len(table.merge(toy, on=["user_id", "item_id", "rating"])) == len(table) == 60


@pytest.mark.parametrize("mode", ["full", "uni10"])
@pytest.mark.parametrize(("model", "settings"), [("BPR", {}), ("GRU4Rec", TIMED)])
def test_ranks_reproduce_recboles_metrics(toy, model, settings, mode):
    settings = {**settings, "eval_args": {"mode": mode}, "topk": [5], "valid_metric": "MRR@5"}
    if model == "GRU4Rec":
        settings["eval_args"] |= {"split": {"LS": "valid_and_test"}, "order": "TO"}
    summary, table = run_with_results(model, epochs=1, **settings)
    assert summary["protocol"] is None
    assert list(table) == ["user_id", "item_id", "rank"]
    test_pairs = raw_pairs(prepare(model, **settings).test.dataset)
    assert sorted(zip(table.user_id, table.item_id, strict=True)) == sorted(test_pairs)
    best = table.groupby("user_id")["rank"].min()
    assert np.where(best <= 5, 1 / best, 0).mean() == pytest.approx(summary["test"]["mrr@5"], abs=1e-4)


def test_a_knowledge_based_model_writes_results_too(toy):
    items = toy[["item_id"]].drop_duplicates()
    write_dataset(items.assign(entity_id=items.item_id), suffix="link")
    write_dataset(
        pd.DataFrame({"head_id": items.item_id, "relation_id": "is", "tail_id": "film"}), suffix="kg"
    )
    summary, table = run_with_results("CKE", epochs=2)
    assert (summary["epochs_run"], len(table)) == (2, 40)


def test_a_tie_never_favours_the_target():
    scores = torch.tensor([[1.0, 1.0, 1.0, 0.0], [float("nan"), 2.0, 1.0, 0.0]])
    assert rank_of_targets(scores, torch.tensor([0, 1, 1]), torch.tensor([0, 0, 1])).tolist() == [3, 4, 2]


def test_fingerprint_follows_the_rows_of_each_part_and_not_their_order(toy):
    def fingerprint(*parts):
        write_parts(*parts)
        return run_with_results("Bias", **PRESPLIT)[0]["split_fingerprint"]

    train, valid, test = toy[:500], toy[500:550], toy[550:]
    assert fingerprint(train, valid, test) == fingerprint(train[::-1], valid[::-1], test)
    assert fingerprint(train, valid, test) != fingerprint(train, test, valid)


def test_ids_come_back_as_written(toy):
    write_dataset(toy.replace({"user_id": {"u1": "007", "u2": "NA", "u3": "7"}, "item_id": {"i1": "é 中"}}))
    _, table = run_with_results("Bias", protocol="rating-temporal", eval_args={"split": {"RS": [1, 1, 8]}})
    assert {"007", "NA", "7"} < set(table.user_id)
    assert "é 中" in set(table.item_id)


def test_a_folder_holds_one_run(toy):
    run_with_results("BPR", epochs=1)
    run_with_results("Bias")
    assert sorted(path.name for path in Path("out").iterdir()) == ["model", "predictions.tsv", "results.json"]
    run_with_results("BPR", epochs=1)
    assert sorted(path.name for path in Path("out").iterdir()) == ["model", "ranks.tsv", "results.json"]
    assert len(list(Path("out/model").glob("*.*"))) == 2
    assert json.loads(Path("out/model/model.json").read_text())["config"]["model"] == "BPR"


def test_evaluating_a_reloaded_model_leaves_its_results_alone(toy):
    run_with_results("Bias")
    written = Path("out/results.json").read_text()
    config, model, _, _, valid, _ = load_data_and_model(next(Path("saved").iterdir()))
    Trainer(config, model).evaluate(valid, load_best_model=False)
    assert Path("out/results.json").read_text() == written


def test_an_unusable_folder_is_refused_before_training(toy):
    Path("out").write_text("a file")
    with pytest.raises(SettingError, match="Cannot write to results_dir out"):
        run_with_results("TAMMF")
    assert not list(Path("saved").iterdir())
