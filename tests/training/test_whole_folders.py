"""A folder is the old whole or the new whole, wherever its writer is stopped."""

import json
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import optuna
import pytest
from support import made_up_items, planted_ratings, prepare, run_with_results

from recbole_ext import DataError, SettingError, from_dataframe, load, tune
from recbole_ext.common import files
from recbole_ext.experiments.journal import open_journal

OPERATIONS = ("replace", "rename", "unlink", "rmdir", "mkdir", "fsync")
pytestmark = pytest.mark.usefixtures("toy")


def content_of(folder):
    """Hidden files and kept models are left out. The names of the tensors' files are drawn at random."""
    paths = [path for path in Path(folder).rglob("*") if path.is_file() and "/." not in str(path)]
    return sorted(
        (
            path.suffix,
            path.name * (path.suffix != ".safetensors"),
            path.read_bytes() * (path.name != "model.json"),
        )
        for path in paths
        if "kept" not in path.parts
    )


def stopped_at(step, action, is_killed):
    """Whether the action, in a process of its own, got as far as that file operation."""
    if not (child := os.fork()):
        steps = count()

        def stopping(operation):
            def run(*args, **kwargs):
                if next(steps) == step:
                    if is_killed:
                        os.kill(os.getpid(), signal.SIGKILL)
                    raise OSError(28, "No space left on device")
                return operation(*args, **kwargs)

            return run

        try:
            for name in OPERATIONS:
                setattr(os, name, stopping(getattr(os, name)))
            action()
        finally:
            os._exit(next(steps) > step)
    return os.waitpid(child, 0)[1] != 0


def check_every_stop(folder, keystone, action, read, is_killed):
    shutil.copytree(folder, "before")
    old = content_of(folder)
    action()
    new, outcomes = content_of(folder), set()
    for step in count():
        shutil.rmtree(folder)
        shutil.copytree("before", folder)
        if not stopped_at(step, action, is_killed):
            break
        assert content_of(folder) in (old, new) or not Path(folder, keystone).exists()
        read()
        outcomes.add([old, new].index(content_of(folder)))
    assert outcomes == {0, 1}


def finished(model, **settings):
    run = prepare(model, epochs=1, results_dir="out", **settings)
    run.fit(verbose=False)
    run.evaluate()
    return run


@pytest.mark.parametrize("is_killed", [True, False], ids=["kill", "full disk"])
def test_results(is_killed):
    finished("Bias", metrics=["RMSE", "NDCG"]).save()
    check_every_stop("out", "results.json", finished("PMF").save, lambda: load("out/model"), is_killed)


@pytest.mark.parametrize("is_killed", [True, False], ids=["kill", "full disk"])
def test_converted_data(is_killed):
    from_dataframe(
        planted_ratings(), "shop", items=made_up_items(), users=planted_ratings()[["user_id", "rating"]]
    )
    rows, items = planted_ratings(seed=1), made_up_items(40)

    def read():
        with pytest.raises(DataError, match="already holds"):
            from_dataframe(rows, "shop")

    check_every_stop(
        "dataset/shop",
        "shop.inter",
        lambda: from_dataframe(rows, "shop", items=items, overwrite=True),
        read,
        is_killed,
    )


def test_a_folder_that_cannot_be_finished_is_refused(monkeypatch):
    from_dataframe(planted_ratings(), "shop")

    def refuse(folder):
        if (folder / files.PENDING).exists():
            raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(files, "_move_in", refuse)
    with pytest.raises(PermissionError):
        from_dataframe(planted_ratings(seed=1), "shop", overwrite=True)
    with pytest.raises(DataError, match="shop is unfinished"):
        prepare("BPR", "shop")


def test_two_runs_into_one_folder_leave_one_of_them_whole():
    runs = [finished("Bias"), finished("PMF")]
    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            list(pool.map(lambda run: run.save(), runs))
            assert repr(load("out")).startswith(
                f"<{json.loads(Path('out/results.json').read_text())['model']} "
            )
            assert sorted(os.listdir("out")) == ["model", "predictions.tsv", "results.json"]
            assert len(list(Path("out/model").glob("*.*"))) == 2


def test_an_edited_manifest_is_refused_and_a_reformatted_one_is_not():
    run_with_results("Bias")
    manifest = json.loads((path := Path("out/model/model.json")).read_text())
    path.write_text(json.dumps(manifest, indent=1, sort_keys=True))
    assert len(load("out").users) == 40
    manifest["data"]["users"][1:3] = manifest["data"]["users"][2:0:-1]
    path.write_text(json.dumps(manifest))
    with pytest.raises(DataError, match=r"model\.json was changed"):
        load("out")


def scores_in(path, trials=0):
    study = optuna.create_study(storage=open_journal(Path(path))[0], study_name="search", load_if_exists=True)
    study.optimize(lambda trial: trial.number, n_trials=trials)
    return [trial.value for trial in study.trials]


def test_finished_trials_survive_a_cut_record_and_a_kill_that_holds_the_lock():
    assert scores_in("study.log", 3) == [0, 1, 2]
    lines = Path("study.log").read_bytes().splitlines(keepends=True)
    # Earlier releases wrote on after a cut record, and left a dangling link for a lock.
    Path("study.log").write_bytes(b"".join([*lines[:3], lines[3][:20], *lines[3:], lines[1][:20]]))
    Path("study.log.lock").symlink_to("nowhere")
    assert scores_in("study.log") == [0, 1, 2]
    if not (child := os.fork()):
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        try:
            scores_in("study.log", 1)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    study = optuna.load_study(storage=open_journal(Path("study.log"))[0], study_name="search")
    with Path("study.log").open("ab") as other:
        other.write(lines[1][:20])
    study.optimize(lambda trial: 7, n_trials=1)
    assert scores_in("study.log") == [0, 1, 2, 7]


@pytest.mark.parametrize("address", ["mysql://me:secret@localhost/x", "nosuchkind://me:secret@localhost/x"])
def test_a_storage_with_no_driver_is_named(address, monkeypatch):
    monkeypatch.setitem(sys.modules, "MySQLdb", None)
    with pytest.raises(SettingError, match="driver") as refusal:
        tune("Bias", "toy", trials=1, storage=address)
    assert "secret" not in str(refusal.value)
