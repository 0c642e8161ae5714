"""The models and checkpoints of 0.3.0 kept their links inside the model."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from support import REPOSITORY, START

from recbole_ext import load, refit

from recbole.quick_start import load_data_and_model
from recbole.trainer import Trainer

STORED = REPOSITORY / "tests/stored/links-v3"
ANSWERS = json.loads((STORED / "answers.json").read_text())
HISTORY = pd.DataFrame(
    {"item_id": ["i1", "i5", "i2"], "rating": [5, 2, 4], "timestamp": START + np.array([0, 90_000, 90_060])}
)
PAIRS = pd.DataFrame({"user_id": ["u1", "u2", "u3"], "item_id": ["i1", "i7", "i9"]})

pytestmark = pytest.mark.parametrize("name", ANSWERS)


def label_of(name):
    return name if name == "FadedRidge" else f"{name}+Blend"


@pytest.mark.parametrize("way", ["loaded", "pickled", "saved again"])
def test_a_stored_model_answers_as_it_did(name, way):
    model, stored = load(STORED / name), ANSWERS[name]
    if way == "pickled":
        model = pickle.loads(pickle.dumps(model))
    elif way == "saved again":
        model.save("again")
        model = load("again")
    later = HISTORY.assign(user_id="u1", timestamp=HISTORY.timestamp + 2000 * 86_400)
    model.update(events=later).save("updated")
    lists = {
        "known": model.recommend(["u1", "u2"], 4),
        "as_tested": model.recommend(["u1", "u2"], 4, as_tested=True),
        "new": model.recommend(history=HISTORY, k=4),
        "updated": load("updated").recommend("u1", 4),
    }
    for kind, found in lists.items():
        assert found.item_id.tolist() == stored["lists"][kind]["item_id"], kind
        for column in ("score", "relevance"):
            assert found[column].tolist() == pytest.approx(stored["lists"][kind][column], abs=1e-4), kind
    assert model.predict(PAIRS).tolist() == pytest.approx(stored["predict"], abs=1e-4)
    assert model.similar_items("i1", 3).item_id.tolist() == stored["similar"]
    assert model.explain("u1", "i1").model == label_of(name)


def test_a_stored_checkpoint_scores_as_it_did_and_resumes(name):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    config, model, _, train, valid, test = load_data_and_model(f"{name}.pth")
    rows = next(iter(getattr(test, "rankings", test)))[0]
    with torch.no_grad():
        scores = model.full_sort_predict(rows).view(len(rows), -1)[0, 1:9]
    assert scores.tolist() == pytest.approx(ANSWERS[name]["full_sort"], abs=1e-4)
    assert Trainer(config, model).evaluate(test, model_file=f"{name}.pth") == ANSWERS[name]["test"]

    config["epochs"] += 1
    trainer = Trainer(config, model)
    trainer.resume_checkpoint(f"{name}.pth")
    trainer.fit(train, valid)
    assert list(load_data_and_model(f"{name}.pth")[1].added_blend.weights) == ["model", "signals"]


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_stored_model_can_be_refitted(name, warm_start):
    fresh = refit(STORED / name, "final", data_path=STORED / "dataset", warm_start=warm_start)
    assert repr(fresh).startswith(f"<{label_of(name)} of")
    assert fresh.recommend("u1", 4).relevance.nunique() == 4
