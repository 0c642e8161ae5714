"""With no protocol, what RecBole accepts is accepted."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import fit, prepare

from recbole_ext import SettingError
from recbole_ext.models.registry import recbole_model_names

from recbole.config import Config
from recbole.quick_start import run_recbole


def test_topk_need_not_hold_the_cut_off_of_valid_metric_until_a_training_validates(toy):
    Path("mine.yaml").write_text("topk: [5, 20]\n")
    assert Config("BPR", "ml-100k", ["mine.yaml"])["topk"] == [5, 20]
    assert Config("BPR", "ml-100k", ["mine.yaml"], {"topk": [50, 100]})["topk"] == [50, 100]
    run = prepare("BPR", topk=[5], epochs=1)
    with pytest.raises(SettingError, match=r"valid_metric is 'MRR@10'.*Did you mean MRR@5"):
        run.trainer.fit(run.train, run.valid)
    assert not run.trainer.train_loss_dict
    run.trainer.fit(run.train)
    assert "mrr@5" in run.trainer.evaluate(run.test)


def test_a_trainer_with_its_own_loop_checks_valid_metric_too(toy):
    with pytest.raises(SettingError, match="valid_metric is 'MRR@10'"):
        fit("NCL", topk=[5])


def test_one_additional_file_may_be_named_without_a_list(caplog):
    settings = {"additional_feat_suffix": "extra", "load_col": {"inter": ["user_id"], "extra": ["id"]}}
    assert Config("BPR", "toy", config_dict=settings)["additional_feat_suffix"] == ["extra"]
    assert Config("KSR", "toy")["additional_feat_suffix"] == ["ent"]
    assert not caplog.messages


@pytest.mark.skipif("GRU4RecCPR" not in recbole_model_names(), reason="RecBole 1.2.0 lacks this model.")
def test_several_numbers_in_one_text_are_taken_where_a_model_splits_them():
    Path("mine.yaml").write_text("reranker_CAN_NUM: 500,100,20\n")
    assert Config("GRU4RecCPR", "toy", ["mine.yaml"])["reranker_CAN_NUM"] == "500,100,20"


def test_the_tree_models_get_their_defaults_where_file_names_have_case(monkeypatch):
    for library in ("xgboost", "lightgbm"):
        monkeypatch.setitem(sys.modules, library, SimpleNamespace(Booster=object, __spec__=None))
    before = set(sys.modules)
    try:
        assert Config("XGBoost", "toy")["xgb_num_boost_round"]
        assert Config("LightGBM", "toy")["lgb_num_boost_round"]
    finally:
        for name in set(sys.modules) - before:
            if name.startswith("recbole.model.exlib_recommender"):
                del sys.modules[name]


def test_settings_that_are_switched_off_change_nothing(toy):
    Path("off.yaml").write_text(
        "{LABEL_FIELD: ~, LIST_SUFFIX: ~, ITEM_LIST_LENGTH_FIELD: ~, loss_decimal_place: ~, seq_separator: ~,"
        " seq_len: None, unload_col: None, normalize_field: False, discretization: [], alias_of_item_id: '',"
        " clip_grad_norm: 0, dataset_save_path: False}"
    )
    sampling = {"train_neg_sample_args": {"candidate_num": "none"}}
    off = run_recbole("BPR", "toy", ["off.yaml"], {"epochs": 1, "results_dir": "out", **sampling})
    assert off == run_recbole("BPR", "toy", config_dict={"epochs": 1})
