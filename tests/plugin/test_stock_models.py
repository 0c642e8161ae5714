"""Every model of RecBole's trains and is tested as RecBole itself would do it, with no protocol."""

import math
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import made_up_items, planted_ratings, write_dataset

from recbole_ext import compare
from recbole_ext.models.registry import RECBOLE_FOLDER, recbole_model_names

from recbole.quick_start import run_recbole

USERS, ITEMS, ENTITIES, RELATIONS, SIZE = 12, 24, 32, 3, 8
PACKAGES = {"KGAT": ["dgl"], "KGIN": ["torch_scatter"], "MCCLK": ["torch_scatter"], "NCL": ["faiss"]}
# RecBole imports these two models together.
PACKAGES |= {model: ["lightgbm", "xgboost"] for model in ("LightGBM", "XGBoost")}
ROWS = {"inter": ["user_id", "item_id", "rating", "timestamp"]}
FEATURES = ROWS | {"user": ["user_id", "town"], "item": ["item_id", "brand", "class"]}
GRAPH = ROWS | {"kg": ["head_id", "relation_id", "tail_id"], "link": ["item_id", "entity_id"]}
TINY = {"epochs": 1, "show_progress": False, "state": "error", "MAX_ITEM_LIST_LENGTH": 6}
TINY |= dict.fromkeys(["embedding_size", "hidden_size", "inner_size", "kg_embedding_size"], SIZE)
OF_FAMILY = {
    "general": {"load_col": ROWS},
    "sequential": {"load_col": FEATURES},
    "context_aware": {"load_col": FEATURES, "threshold": {"rating": 3}},
    "exlib": {"load_col": ROWS, "threshold": {"rating": 3}},
    "knowledge_aware": {"load_col": GRAPH},
}
BY_TIME = {"split": {"LS": "valid_and_test"}, "order": "TO"}
OF_MODEL = {
    "ConvNCF": {"embedding_size": 64, "cnn_channels": [1, 2, 2, 2, 2]},
    "DGCF": {"train_batch_size": 32},
    "DIEN": {"eval_args": BY_TIME | {"mode": "uni5"}},
    "DIN": {"eval_args": BY_TIME | {"mode": "uni5"}},
    # It keeps RecBole's default for additional_feat_suffix, which is a string.
    "GRU4RecKG": {
        "eval_args": BY_TIME,
        "load_col": GRAPH | {"ent": ["ent_id", "ent_emb"]},
        "alias_of_entity_id": ["ent_id"],
        "preload_weight": {"ent_id": "ent_emb"},
    },
    "GRU4RecCPR": {"reranker_CAN_NUM": 5},
    "KSR": {
        "eval_args": BY_TIME,
        "load_col": GRAPH | {"ent": ["ent_id", "ent_emb"], "rel": ["rel_id", "rel_emb"]},
        "additional_feat_suffix": ["ent", "rel"],
        "alias_of_entity_id": ["ent_id"],
        "alias_of_relation_id": ["rel_id"],
        "preload_weight": {"ent_id": "ent_emb", "rel_id": "rel_emb"},
    },
    "NCEPLRec": {"rank": 4},
    "NCL": {"num_clusters": 2},
    "RaCT": {"pretrain_epochs": 1, "save_step": 1, "metrics_k": 5},
    "S3Rec": {"pretrain_epochs": 1, "save_step": 1},
    "SASRecCPR": {"reranker_CAN_NUM": 5},
}
# Each stage starts from the file that the one before it wrote.
STAGES = {"RaCT": ["actor_pretrain", "critic_pretrain", "finetune"], "S3Rec": ["pretrain", "finetune"]}


@pytest.fixture(autouse=True)
def only_warnings(caplog):
    """pytest, unlike Python, fails on RaCT's malformed line for the log."""
    caplog.set_level("WARNING")


def write_files():
    random = np.random.default_rng(0)
    write_dataset(planted_ratings(USERS, ITEMS, each=10))
    write_dataset(made_up_items(ITEMS), suffix="item")
    users = {"user_id": [f"u{n}" for n in range(USERS)], "town": [f"t{n % 3}" for n in range(USERS)]}
    write_dataset(pd.DataFrame(users), suffix="user")
    links = [(f"i{n}", f"e{n}") for n in range(ITEMS)]
    write_dataset(pd.DataFrame(links, columns=GRAPH["link"]), suffix="link")
    facts = [
        (f"e{n}", f"r{kind}", f"e{ITEMS + (n + kind) % (ENTITIES - ITEMS)}")
        for n in range(ENTITIES)
        for kind in range(RELATIONS)
    ]
    write_dataset(pd.DataFrame(facts, columns=GRAPH["kg"]), suffix="kg")
    for kind, count in (("ent", ENTITIES), ("rel", RELATIONS)):
        lines = [f"{kind[0]}{n}\t{' '.join(map(str, random.random(SIZE)))}\n" for n in range(count)]
        header = f"{kind}_id:token\t{kind}_emb:float_seq\n"
        Path(f"dataset/toy/toy.{kind}").write_text(header + "".join(lines))


def run_stock(model, **more):
    (source,) = RECBOLE_FOLDER.glob(f"model/*_recommender/{model.lower()}.py")
    family = source.parent.name.removesuffix("_recommender")
    settings = TINY | OF_FAMILY[family] | OF_MODEL.get(model, {}) | more
    if model not in STAGES:
        return run_recbole(model, "toy", config_dict=settings)
    for stage in STAGES[model]:
        result = run_recbole(model, "toy", config_dict=settings | {"train_stage": stage})
        settings["pre_model_path"] = f"saved/{model}-toy-1.pth"
    return result


@pytest.mark.slow
@pytest.mark.parametrize("model", recbole_model_names())
def test_a_stock_model_runs_for_an_epoch(model):
    if missing := [name for name in PACKAGES.get(model, ()) if not find_spec(name)]:
        pytest.skip(f"{model} needs {' and '.join(missing)}.")
    write_files()
    result = run_stock(model)
    for scores in (result["best_valid_result"], result["test_result"]):
        assert scores
        assert all(map(math.isfinite, scores.values()))


def test_a_malformed_line_for_the_log_does_not_stop_a_comparison():
    write_files()
    run_stock("RaCT")
    settings = TINY | {"metrics_k": 5, "train_stage": "finetune", "pre_model_path": "saved/RaCT-toy-1.pth"}
    assert not compare("RaCT", "toy", 1, protocol="top-n", **settings).failures
