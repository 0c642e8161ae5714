"""A saved model is compiled, and its lists follow later events as if they had been stored."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import shops
from inference.saved import events_of, trained, write_all
from support import REPOSITORY, START

from recbole_ext import DataError, SettingError, from_dataframe, load
from recbole_ext.runtime.engine import open_compiled
from recbole_ext.runtime.forms.vectors import States
from recbole_ext.runtime.store import EventStore
from recbole_ext.runtime.tables import records


@pytest.fixture
def stored(tmp_path):
    """A copy, since SQLite writes beside a store that it reads. Each model's store has events of anna."""
    return shutil.copytree(REPOSITORY / "tests/stored/compiled-v6", tmp_path / "stored")


def assert_alike(first, second):
    assert list(first["item_id"]) == list(second["item_id"])
    assert np.allclose(first["relevance"], second["relevance"], atol=1e-4)


def post(folder, events):
    EventStore(folder).add(open_compiled(folder).live_rows(records(events, "events")))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in ("Blend", "TAMMF", "ITFR", "AM_LST", "HARMF", "NMACDR", "BPR", "MultiVAE")),
        ("TAMMF", {"blend": True}),
        ("SASRec", {"blend": True}),
    ],
)
def test_recent_and_posted_events_give_the_lists_of_a_saved_update(name, settings, tmp_path):
    write_all()
    model = trained(name, **settings)
    assert model.engine.compiled
    assert_alike(model.recommend(), by_pytorch(model))
    events = events_of("u1", model.recommend("u1", 3).item_id.str[1:].astype(int))
    model.update(events).save("updated")
    expected = load("updated").recommend("u1", exclude_seen=False)
    assert not np.allclose(expected.relevance, model.recommend("u1", exclude_seen=False).relevance)
    assert_alike(model.recommend("u1", recent=events, exclude_seen=False), expected)
    post(tmp_path / "out/model", events.to_dict("records"))
    live = load("out")
    assert_alike(live.recommend("u1", exclude_seen=False), expected)
    assert_alike(pickle.loads(pickle.dumps(live)).recommend("u1", exclude_seen=False), expected)
    assert set(live.recommend("u1", 100).item_id).isdisjoint(events.item_id)


def by_pytorch(model):
    engine = model.engine.with_later(model.engine.later)
    engine.compiled = None
    return engine.recommend()


@pytest.mark.parametrize("name", ["Blend", "TAMMF", "ITFR"])
def test_a_stored_compiled_model_answers_as_it_did(name, stored):
    answers, model = json.loads((stored / "answers.json").read_text())[name], load(stored / name)
    assert_alike(model.recommend(["u1", "u2", "anna"], 5), answers["known"])
    assert_alike(model.recommend("u3", 5, recent=events_of("u3", [1, 2])), answers["recent"])


def test_lists_need_neither_pytorch_nor_recbole(stored):
    program = f"""
import sys, recbole_ext
for name in ("Blend", "TAMMF", "ITFR"):
    model = recbole_ext.load(r"{stored}/" + name)
    rows = [{{"item_id": "i1", "rating": 5}}]
    assert len(model.recommend("u1", recent=rows, diversity=0.5)) == len(model.recommend(history=rows))
assert "bea" in model.update([rows[0] | {{"user_id": "bea"}}]).users
assert not {{"torch", "recbole", "sklearn"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_model_whose_compiled_lists_differ_keeps_pytorch(toy, monkeypatch, caplog):
    monkeypatch.setattr(States, "scores", lambda self, states: -states @ self._columns)
    model = trained("TAMMF")
    assert "will need PyTorch" in caplog.text
    assert model.engine.compiled is None
    assert len(model.recommend("u1", recent=events_of("u1", [1]))) == 10


@pytest.mark.parametrize("seed", range(3))
def test_orders_and_returns_that_are_not_stored_yet_count_as_if_they_were(seed):
    random, rows = np.random.default_rng(seed), shops.orders(shops.by_habit, users=40)
    from_dataframe(rows.assign(quantity=2, order_id=rows.timestamp), "toy")
    model = trained("Blend", protocol="by-date", exclude_seen=False, use_trees=False)
    later = rows.sample(60, random_state=seed).assign(quantity=random.choice([-2, -1, 1, 5], 60))
    later["timestamp"] += random.choice([0, 200 * shops.DAY], 60)
    later["order_id"], later["user_id"] = random.integers(3, size=60), later.user_id.replace("u1", "anna")
    fresh = model.update(later).update(later[:20])
    fresh.save("updated")
    assert "updated" in repr(fresh)
    assert_alike(fresh.recommend(fresh.users), load("updated").recommend())


def test_an_update_with_no_times_follows_an_earlier_one_that_had_them(stored):
    fresh = load(stored / "ITFR").update(events_of("u1", [1])).update([{"user_id": "u1", "item_id": "i2"}])
    fresh.save("updated")
    assert_alike(fresh.recommend("u1"), load("updated").recommend("u1"))


def test_a_recent_event_counts_though_it_repeats_the_latest_one(stored):
    model = load(stored / "ITFR").update(events_of("u1", [1]))
    again = model.recommend("u1", recent=[{"item_id": "i1"}])
    assert again.relevance.tolist() != model.recommend("u1").relevance.tolist()


def test_recent_events_must_say_whose_they_are(stored):
    model, events = load(stored / "Blend"), events_of("u1", [1, 2])
    assert_alike(model.recommend(recent=events), model.recommend("u1", recent=events.drop(columns="user_id")))
    stranger = model.recommend("bea", recent=events.assign(user_id="bea"))
    assert_alike(stranger, model.recommend(history=events.drop(columns="user_id")))
    for arguments, error, message in [
        ({"users": ["u1", "u2"], "recent": events[["item_id"]]}, DataError, "whose events"),
        ({"users": "u2", "recent": events}, DataError, "has events of 'u1'"),
        ({"users": "u1", "recent": pd.DataFrame({"item_id": ["i999"]})}, DataError, "Unknown item: 'i999'"),
        ({"history": events, "recent": events}, SettingError, "Leave out"),
    ]:
        with pytest.raises(error, match=message):
            model.recommend(**arguments)


def test_a_posted_event_with_no_time_gets_the_present_one(stored):
    engine = open_compiled(stored / "Blend")
    (row,) = engine.live_rows(records([{"user_id": "u1", "item_id": "i1"}], "events"))
    assert row.is_timed
    assert row.time > START + 1000 * shops.DAY
