"""A removed user or item is gone from the model and its folder, and stays gone."""

import shutil
import time
from contextlib import closing
from math import nan
from pathlib import Path

import pandas as pd
import pytest
import torch
from saved import events_in, events_of, films, seen_by, trained, write_fans
from support import REPOSITORY, made_up_items, planted_ratings, with_reviews, write_dataset

from recbole_ext import DataError, SettingError, from_dataframe, load, refit
from recbole_ext.cli import main
from recbole_ext.experiments import refitting
from recbole_ext.runtime.rows import Row
from recbole_ext.runtime.store import EventStore
from recbole_ext.training import model_folder
from recbole_ext.training.journal import Journal
from recbole_ext.training.live_rows import live_rows
from recbole_ext.training.own_code import register_from

ANNA = "annakarenina"


def post(folder, user, item):
    with closing(EventStore(Path(folder))) as store:
        store.add([Row(user, item, nan, time.time(), 1.0, True, True, "", {})])


def naming(folder, name=ANNA):
    """The files that have the name. A journal is compressed, so it is read too."""
    paths = [path for path in Path(folder).rglob("*") if path.is_file()]
    found = [path for path in paths if name.encode() in path.read_bytes()]
    for path in Path(folder).rglob("model.json"):
        journal = Journal.of(model_folder.read(path.parent))
        found += [path for table in journal[1:] if name in table.to_csv()]
    return found


def overlap(before, after):
    pairs = [set(zip(lists.user_id, lists.item_id, strict=True)) for lists in (before, after)]
    return len(pairs[0] & pairs[1]) / len(pairs[1])


@pytest.fixture
def rows():
    write_dataset(rows := write_fans(30, 30).replace("u1", ANNA))
    trained("EASE")
    refit("out", "final")
    return rows


def test_nothing_brings_back_a_removed_user_or_item(rows, capsys):
    stale = load("final").update(events_of(ANNA, [2]))
    load("final").update(events_of(ANNA, [0])).update(events_of("ben", [3, 4])).save("final/model")
    post("final/model", ANNA, "i5")
    post("final/model", "cleo", "i5")
    assert len(naming("final")) > 3
    assert main(["remove", "final", f"--user={ANNA}", "--item=i3", "--item=i6", "--out=final"]) == 0
    assert "shared weights" in capsys.readouterr().out

    for step in (
        lambda: None,
        lambda: stale.save("final/model"),
        lambda: main(["rollback", "final"]),
        lambda: refit("out", "final"),
        lambda: load("final").update(events_of("ben", [3]), films([3])).save("final/model"),
        lambda: refit("final", "final"),
        lambda: stale.save("final/model", force=True),
        lambda: trained("Pop", "final"),
    ):
        step()
        assert naming("final/model") == []
        lists = (model := load("final")).recommend(k=99, exclude_seen=False)
        assert set(lists.user_id) == set(model.users) > {"u0"}
        assert set(lists.item_id) == set(model.items) == set(rows.item_id) - {"i3", "i6"}
    assert live_rows(Path("final/model"), ()).events.user_id.tolist() == ["cleo"]


def test_events_after_the_removal_are_a_new_persons(rows):
    stale, smaller = load("final"), load("final").remove(ANNA)
    stale.update(events_of(ANNA, [0])).save("final/model")
    smaller.save("final/model")
    assert seen_by(load("final"), ANNA) == {"i0"}
    post("final/model", ANNA, "i2")
    load("final").update(events_of("ben", [1])).save("final/model")
    write_dataset(pd.concat([rows, events_of(ANNA, [3]).assign(timestamp=int(time.time()) + 60)]))
    assert sorted(events_in(refit("out", "final"), ANNA).item_id) == ["i0", "i2", "i3"]


def test_a_removal_during_a_refit_stays(rows, monkeypatch):
    train = refitting._trained

    def meanwhile(*arguments):
        load("final").remove(ANNA).save("final/model")
        return train(*arguments)

    monkeypatch.setattr(refitting, "_trained", meanwhile)
    refit("out", "final")
    assert naming("final") == []


def test_a_damaged_model_does_not_take_the_removals_with_it(rows):
    load("final").remove(ANNA).save("final/model")
    Path("final/model/model.json").write_text("{")
    assert ANNA not in refit("out", "final").users


def test_an_id_must_be_known_to_the_model_or_its_folder(rows):
    load("final").update(events_of("waiting", [99])).save("final/model")
    post("final/model", "visitor", "i1")
    model = load("final")
    with pytest.raises(DataError, match="Unknown user: 'nobody'"):
        model.remove([ANNA, "nobody"])
    with pytest.raises(DataError, match="Unknown item: 'visitor'"):
        model.remove(items="visitor")
    with pytest.raises(SettingError, match="nothing to remove"):
        model.remove([])
    with pytest.raises(DataError, match="no training rows"):
        model.remove(model.users)
    model.remove(["waiting", "visitor"]).save("final/model")
    assert naming("final", "waiting") == naming("final", "visitor") == []
    assert ANNA in load("final").remove("visitor").users
    write_dataset(rows[rows.user_id != ANNA])
    refit("out", "final").remove(ANNA).save("final/model")
    assert naming("final") == []


def test_the_hashes_of_a_users_returns_go_too():
    rows = write_fans(30, 30).replace("u1", ANNA).drop(columns="rating").assign(quantity=2)
    returned = rows[rows.user_id == ANNA][:1].assign(quantity=-1)
    unwanted = events_of(ANNA, [0]).drop(columns="rating").assign(quantity=-1)
    from_dataframe(pd.concat([rows, returned, unwanted]), "toy", overwrite=True, weight_column="quantity")
    model = trained("EASE", WEIGHT_FIELD="weight")
    before, after = model._network.contents.tensors, model.remove(ANNA)._network.contents.tensors
    assert len(before["passed.user"]) > len(after["passed.user"]) == 0
    assert len(before["passed.returns"]) > len(after["passed.returns"])


def test_a_class_of_your_own_gets_new_stored_answers():
    register_from([REPOSITORY / "examples/recbole_model.py"])
    model = load(REPOSITORY / "tests/stored/models-v4/CosineBPR")
    model.remove(model.users[0]).save("live")
    assert load("live").users == model.users[1:]


STORED = ["heads-v5/TAMMF", "heads-v5/HARMF", "heads-v5/NMACDR", "logs-v5/Blend", "models-v4/BPR"]


@pytest.mark.parametrize("stored", [*STORED, "links-v3/ITFR", "links-v3/AM_LST", "links-v3/NMACDR"])
def test_the_other_users_lists_barely_change(stored):
    model = load(shutil.copytree(REPOSITORY / "tests/stored" / stored, "live"))
    user, before = model.users[2], model.recommend(k=5)
    model.remove(user).save("live")
    after = load("live")
    assert after.users == [each for each in model.users if each != user]
    assert overlap(before, after.recommend(k=5)) > 0.9
    for name, tensor in after._network.contents.tensors.items():
        if name.endswith((".user", ".shared")) and name != "passed.user" and not tensor.is_floating_point():
            assert 3 not in tensor


@pytest.mark.parametrize(
    ("stored", "of_users", "of_items"),
    [
        ("heads-v5/TAMMF", "weights.user_factors.own", "weights.item_factors.own"),
        ("heads-v5/NMACDR", "weights.histories", "weights.target.tables.1"),
        ("models-v4/BPR", "weights.users", "weights.items"),
        ("models-v4/BPR", "trained.user_embedding.weight", "trained.item_embedding.weight"),
    ],
)
def test_only_a_users_own_vector_is_zeroed(stored, of_users, of_items):
    model = load(REPOSITORY / "tests/stored" / stored)
    after, before = model.remove(model.users[2])._network.contents.tensors, model._network.contents.tensors
    assert before[of_users][3].any()
    assert torch.equal(after[of_users], before[of_users].index_fill(0, torch.tensor([3]), 0))
    assert torch.equal(after[of_items], before[of_items])


@pytest.mark.parametrize("name", ["HARMF", "TAMMF", "NMACDR"])
def test_reviews_fields_and_source_rows_go_and_stay_out_of_a_refit(name):
    rows = with_reviews(planted_ratings()).replace("u1", ANNA)
    rows.loc[rows.user_id == ANNA, "review"] += f" says {ANNA}"
    write_dataset(rows)
    write_dataset(made_up_items(), suffix="item")
    write_dataset(planted_ratings(seed=1, each=6).replace("u1", ANNA), "other")
    write_dataset(rows[["user_id"]].drop_duplicates().assign(mail="to-" + rows.user_id), suffix="user")
    fields = {"load_col": {"user": ["user_id", "mail"]}, "use_fields": True} if name == "TAMMF" else {}
    model = trained(name, **fields)
    model.remove(ANNA).save("out/model")
    assert naming("out/model") == []
    # HARMF reads the training reviews of a user again, so those must still belong to their rows.
    events, pair = events_of("u7", [1], 3).assign(review="fine"), events_of("u7", [2])
    then, now = (each.update(events).predict(pair).item() for each in (model, load("out")))
    assert now == pytest.approx(then, abs=0.05)
    assert len(refit("out", "final").users) == len(model.users) - 1
    assert naming("final") == []
