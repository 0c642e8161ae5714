"""No list comes from a vector that was never trained, or from a class that has changed."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from saved import FOR_FANS, events_of, trained, write_fans
from support import REPOSITORY, SOURCE, START, in_a_notebook, write_dataset

from recbole_ext import DataError, load, refit, register_model
from recbole_ext.cli import main
from recbole_ext.models.registry import OWN_MODELS

LATE = ["late0", "late1", "late2"]


def by_date(name):
    """The late users have equal histories, and they and the item i60 have no training row."""
    rows = write_fans()
    rows["timestamp"] = START + 3600 * np.random.default_rng(0).permutation(len(rows))
    late = [events_of(user, [0, 3, 60], day=40) for user in LATE]
    write_dataset(pd.concat([rows, *late]))
    protocol = {"protocol": "by-date", "epochs": 2, "eval_step": 1}
    return trained(name, **FOR_FANS.get(name, {}) | protocol), late[0].drop(columns="user_id")


@pytest.mark.parametrize("name", ["BPR", "LightGCN", "BiasedMF", "TAMMF", "FPMC", "CDAE"])
def test_users_with_no_training_row_get_the_list_of_their_history(name):
    model, history = by_date(name)
    fresh = model.update(events_of("u0", [1], day=41))
    expected = model.recommend(history=history, k=5)
    for each in (model, fresh, pickle.loads(pickle.dumps(model))):
        lists = each.recommend(LATE, 5)
        assert lists.item_id.tolist() == expected.item_id.tolist() * 3
        assert lists.score.tolist() == pytest.approx(expected.score.tolist() * 3, abs=1e-4)
    assert "i60" not in model.recommend("u0", 99).item_id.tolist()


@pytest.mark.parametrize("name", ["GRU4Rec", "MultiVAE", "BPR", "AM_LST"])
def test_an_untrained_item_in_a_history_changes_no_list(name):
    model, history = by_date(name)
    without = model.recommend(history=history[:2], k=5).score.tolist()
    assert model.recommend("late0", 5).score.tolist() == pytest.approx(without, abs=1e-4)
    assert model.recommend(history=history, k=5).score.tolist() == pytest.approx(without, abs=1e-4)
    assert model.recommend(history=history[2:]).fallback.all()
    assert model.update(history[2:].assign(user_id="new")).recommend("new").fallback.all()


def test_exported_vectors_and_added_events_agree_with_a_history():
    model, history = by_date("BPR")
    model.export("vectors")
    users, items = (pd.read_parquet(f"vectors/{side}.parquet").set_index("id") for side in ("users", "items"))
    assert "i60" not in items.index
    best = model.recommend("late0", 1).iloc[0]
    assert users.vector["late1"] @ items.vector[best.item_id] == pytest.approx(best.score, abs=1e-5)
    assert model.predict(best.to_frame().T).item() == pytest.approx(best.score, abs=1e-5)
    more = events_of("late0", [1, 4], day=41)
    longer = model.recommend(history=pd.concat([history, more.drop(columns="user_id")]))
    assert model.update(more).recommend("late0").score.tolist() == pytest.approx(
        longer.score.tolist(), abs=1e-5
    )


def test_a_model_that_cannot_read_a_history_falls_back_on_the_popular_items():
    lists = by_date("NeuMF")[0].recommend(["u0", *LATE], 99)
    assert lists.groupby("user_id").fallback.all().tolist() == [True, True, True, False]
    assert {"i0", "i3"}.isdisjoint(lists.item_id[lists.fallback])


@pytest.mark.parametrize("name", ["BPR", "GRU4Rec", "EASE", "TAMMF"])
def test_similar_lists_nothing_untrained_or_unrelated(name):
    model = by_date(name)[0]
    similar = model.similar_items(model.items, 99)
    assert (similar.score > 0).all()
    assert "i60" not in {*similar.item_id, *similar.query_id}
    assert similar.query_id.nunique() == 60


@pytest.mark.parametrize(
    "edit", [("SCALE = 1.0", "SCALE = -1.0"), ("SCALE * vectors", "vectors.tanh() * 0.99")]
)
def test_a_model_whose_class_was_edited_is_refused_until_a_refit(edit):
    write_fans()
    register_model(in_a_notebook())
    model = trained("Mine", protocol="next-item").update(events_of("u0", [1]))
    model.save("live")
    pickled = pickle.dumps(model)
    OWN_MODELS.clear()
    register_model(in_a_notebook(f"# Only a comment is new.\n{SOURCE}"))
    assert load("live").recommend().equals(model.recommend())
    OWN_MODELS.clear()
    register_model(in_a_notebook(SOURCE.replace(*edit)))
    for reopen in (lambda: load("out"), lambda: load("live"), lambda: pickle.loads(pickled)):
        with pytest.raises(DataError, match="the class Mine has changed"):
            reopen()
    assert len(refit("live", "final").recommend("u0")) == 10


@pytest.mark.parametrize("name", ["BPR", "TAMMF", "CosineBPR"])
def test_a_stored_model_of_the_fourth_format_answers_as_it_did(name):
    folder = REPOSITORY / "tests/stored/models-v4"
    assert main(["models", f"--models_from={REPOSITORY / 'examples/recbole_model.py'}"]) == 0
    stored = json.loads((folder / "answers.json").read_text())[name]
    answer = load(folder / name).recommend(["u1", "late"], 30)
    assert answer.item_id.tolist() == stored["item_id"]
    assert answer.relevance.tolist() == pytest.approx(stored["relevance"], rel=1e-3, abs=1e-4)
