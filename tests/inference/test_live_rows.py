"""The events that a server was sent reach training, each of them once."""

from contextlib import closing
from math import nan
from pathlib import Path

import pandas as pd
import pytest
from saved import events_in, events_of, trained, write_fans
from support import START

from recbole_ext import from_dataframe, load, refit
from recbole_ext.cli import main
from recbole_ext.experiments import refitting
from recbole_ext.inference.updating import with_updates
from recbole_ext.runtime.rows import Row
from recbole_ext.runtime.store import EventStore
from recbole_ext.training import model_folder
from recbole_ext.training.journal import Journal
from recbole_ext.training.live_rows import live_rows

LATER = START + 86_400 * 2000


def post(folder, user, item, amount=1, second=0):
    with closing(EventStore(Path(folder))) as store:
        store.add([Row(user, item, nan, LATER + second, 1.0, True, amount > 0, "", {"weight": str(amount)})])


def waiting(folder):
    """The users whose rows the folder's model reads in its store."""
    manifest = model_folder.manifest_of(Path(folder))
    applied = set(manifest["updates"]) - set(manifest.get("unapplied", ()))
    return live_rows(Path(folder), applied).events.user_id.tolist()


def amounts_of(contents, user):
    is_theirs = contents.tensors["events.user"] == contents.manifest["data"]["users"].index(user)
    return contents.tensors["events.amount"][is_theirs].tolist()


@pytest.fixture
def shop():
    rows = write_fans(30, 30).drop(columns="rating").assign(quantity=2)
    from_dataframe(rows, "toy", overwrite=True, weight_column="quantity")
    trained("EASE", WEIGHT_FIELD="weight")
    refit("out", "final")
    return rows


def test_a_refit_trains_on_both_stores_once_over_several_nights_and_a_rollback(shop):
    post("out/model", "early", "i2")
    post("final/model", "anna", "i1", 5)
    post("final/model", "anna", "i1", -1, 60)
    for night, source in enumerate(["out", "final", "out"]):
        model = refit(source, "final")
        assert events_in(model, "early", trained_only=True).item_id.tolist() == ["i2"]
        assert amounts_of(model._network.contents, "anna") == [4 - night]
        assert waiting("final/model") == []
        post("final/model", "anna", "i1", -1, 120 + night)
    assert main(["rollback", "final"]) == 0
    assert waiting("final/model") == ["anna"] * 2
    assert amounts_of(refit("out", "final")._network.contents, "anna") == [1]


def test_rows_that_come_during_the_training_stay_in_the_store(shop, monkeypatch):
    train = refitting._trained

    def meanwhile(*arguments):
        post("final/model", "late", "i2")
        return train(*arguments)

    post("final/model", "anna", "i1")
    monkeypatch.setattr(refitting, "_trained", meanwhile)
    assert refit("out", "final").users[30:] == ["anna", "late"]
    assert waiting("final/model") == ["late"]


def test_two_batches_that_overlap_apply_a_return_once(shop):
    model, folder = load("final"), Path("final/model")
    post(folder, "anna", "i1", 5)
    post(folder, "anna", "i1", -1, 60)
    short = live_rows(folder, ())
    post(folder, "anna", "i2", 7, 120)
    long = live_rows(folder, ())
    for first, second in ((short, long), (long, short)):
        contents, scorer = with_updates(model._network.scorer, model._network.contents, first)
        assert amounts_of(with_updates(scorer, contents, second)[0], "anna") == [4, 7]


def test_a_model_that_lacks_rows_reads_them_though_the_files_took_them_over(shop):
    post("final/model", "anna", "i1")
    exported = events_of("anna", [1]).drop(columns="rating").assign(quantity=1)
    from_dataframe(pd.concat([shop, exported]), "toy", overwrite=True, weight_column="quantity")
    assert not Journal.of(refit("out", "final")._network.contents).has_rows
    assert main(["rollback", "final"]) == 0
    assert waiting("final/model") == ["anna"]


def test_a_new_run_names_the_updates_that_it_has_not_applied(shop):
    post("out/model", "anna", "i1")
    refit("out", "final").update(events_of("ben", [1]).drop(columns="rating")).save("out/model")
    assert waiting("out/model") == []
    assert "anna" in trained("Pop").users
    manifest = model_folder.manifest_of(Path("out/model"))
    assert manifest["unapplied"] == manifest["updates"] != []
    assert waiting("out/model") == ["anna"]
    model = refit("out", "again")
    assert model.users[30:] == ["anna", "ben"]
    assert "unapplied" not in model._network.contents.manifest


@pytest.mark.parametrize("is_return_in_the_files", [False, True])
def test_a_returned_purchase_that_is_sent_again_stays_returned(shop, is_return_in_the_files):
    own = events_of("u1", [29, 29]).drop(columns="rating").assign(quantity=[6, -6])
    shop = shop[(shop.user_id != "u1") | (shop.item_id != "i29")]
    from_dataframe(pd.concat([shop, own[: 1 + is_return_in_the_files]]), "toy", overwrite=True)
    if not is_return_in_the_files:
        post("final/model", "u1", "i29", -6, 60)
    expected = refit("out", "final").recommend("u1", exclude_seen=False).relevance.tolist()
    post("final/model", "u1", "i29", 6)
    for model in (load("final"), load("final").update(own), refit("out", "final")):
        assert model.recommend("u1", exclude_seen=False).relevance.tolist() == pytest.approx(
            expected, abs=1e-5
        )
        assert 6 not in amounts_of(model._network.contents, "u1")


def test_an_event_with_a_time_is_stored_once(shop):
    for second in (0.437, 0.437, 1):
        post("final/model", "anna", "i1", second=second)
    assert waiting("final/model") == ["anna"] * 2
