"""A replaced model is kept, and comes back with the events that came after it."""

import json
import os
import shutil
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from saved import events_of, seen_by, trained, write_fans
from support import REPOSITORY, write_dataset

from recbole_ext import load, refit
from recbole_ext.cli import main
from recbole_ext.training import kept


def training(folder):
    return json.loads(Path(folder, "model.json").read_bytes())["training"]


def kept_in(folder):
    return [training(path) for path in sorted(Path(folder).glob("kept/*"), key=lambda path: int(path.name))]


@pytest.fixture
def rows():
    rows = write_fans(30, 30)
    trained("EASE")
    return rows


def test_a_rollback_undoes_an_item_table_and_then_a_refit_but_no_event(rows, capsys):
    before = refit("out", "final").recommend("u1")
    results = Path("final/results.json").read_bytes()
    write_dataset(rows[:250])
    refit("out", "final")
    load("final").update(events_of("anna", [1])).save("final/model")
    bad = pd.DataFrame({"item_id": ["i0"], "class": "junk"})
    load("final").update(events_of("ben", [2]), bad).save("final/model")

    assert main(["rollback", "final/model"]) == 0
    assert "same training as those that it replaces.\nA further rollback" in capsys.readouterr().out
    assert seen_by(model := load("final"), "ben") == {"i2"}
    assert "junk" not in model._network.contents.manifest["data"]["item_table"]["class"]["cells"]
    assert Path("final/results.json").read_bytes() != results

    load("final").update(items=bad.assign(stock="no")).save("final/model")
    load("final").update(events_of("cleo", [3])).save("final/model")
    assert main(["rollback", "final"]) == main(["rollback", "final"]) == 0
    model = load("final")
    assert model.recommend("u1").equals(before)
    assert [seen_by(model, user) for user in ("anna", "ben", "cleo")] == [{"i1"}, {"i2"}, {"i3"}]
    assert model.recommend("u1", where={"stock": "no"}).item_id.tolist() == ["i0"]
    assert Path("final/results.json").read_bytes() == results

    assert main(["rollback", "final"]) == main(["rollback", "nowhere"]) == 1
    assert "keeps no earlier model" in capsys.readouterr().err
    assert not Path("nowhere").exists()


def test_three_trainings_are_kept_however_many_updates_come(rows):
    trainings = []
    for weight in range(1, 5):
        model = trained("EASE", "other", reg_weight=float(weight))
        model.save("live")
        trainings.append(training("live"))
    assert kept_in("live") == trainings[:3]
    for user in "abc":
        load("live").update(events_of(user, [1])).save("live")
    assert kept_in("live") == trainings[1:]


def test_a_runs_results_go_back_with_its_model(rows):
    results = Path("out/results.json").read_bytes()
    trained("Pop")
    assert main(["rollback", "out"]) == 0
    assert "EASE" in repr(load("out"))
    assert Path("out/results.json").read_bytes() == results
    assert sorted(os.listdir("out")) == ["model", "results.json"]

    load("out").save("bare/model")
    trained("Pop", "bare")
    assert main(["rollback", "bare"]) == 0
    assert os.listdir("bare") == ["model"]


@pytest.mark.parametrize("stored", ["models-v1/TAMMF", "updated-v3/model"])
def test_an_older_format_comes_back_also_with_no_hard_links(rows, stored, monkeypatch):
    def refuse(*_):
        raise OSError("This file system has no links.")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    before = load(shutil.copytree(REPOSITORY / "tests/stored" / stored, "live")).recommend()
    load("out").save("live", force=True)
    assert main(["rollback", "live"]) == 0
    assert load("live").recommend().equals(before)


def test_a_damaged_model_goes_and_a_damaged_version_does_not_come(rows, capsys):
    trained("Pop")
    shutil.copytree("out", "copy")
    next(Path("out/model").glob("tensors*")).write_bytes(b"junk")
    assert main(["rollback", "out"]) == 0
    assert "EASE" in repr(load("out"))
    next(Path("copy/model").glob("kept/1/tensors*")).write_bytes(b"junk")
    assert main(["rollback", "copy"]) == 1
    assert "To go back further instead, remove copy/model/kept/1" in capsys.readouterr().err
    assert "Pop" in repr(load("copy"))


def test_a_save_that_stops_at_any_step_leaves_the_right_way_back(rows, monkeypatch):
    model = load("out")
    model.save("start")
    (model := model.update(events_of("a", [1]))).save("start")
    model = model.update(events_of("b", [1]))

    def stopping(move):
        def step(*arguments, **options):
            if next(steps) >= last:
                raise KeyboardInterrupt
            return move(*arguments, **options)

        return step

    for last in count():
        folder, steps = Path(shutil.copytree("start", f"live{last}")), count()
        with monkeypatch.context() as patch:
            for name in ("link", "rename", "replace", "rmdir"):
                patch.setattr(os, name, stopping(getattr(os, name)))
            try:
                model.save(folder)
                break
            except KeyboardInterrupt:
                pass
        (version,) = kept.versions(folder)
        assert load(version).users == load(folder).users[:-1]
    assert last > 6


def test_a_rollback_replaces_a_damaged_manifest_and_keeps_the_updates(rows):
    refit("out", "final")
    load("final").update(events_of("anna", [1])).save("final/model")
    Path("final/model/model.json").unlink()
    Path("final/model/model.json").write_text('{"format_ver')
    assert main(["rollback", "final/model"]) == 0
    assert seen_by(load("final"), "anna") == {"i1"}


def test_the_version_shows_a_rollback(rows):
    bad = pd.DataFrame({"item_id": ["i0"], "class": "junk"})
    load("out").update(events_of("ben", [2]), bad).save("out/model")
    before = load("out").engine.data.version
    assert main(["rollback", "out"]) == 0
    assert load("out").engine.data.version != before
