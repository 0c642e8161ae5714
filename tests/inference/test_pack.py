"""`recbole-ext pack`. The wheel is unzipped here, and .ci/run installs one with pip."""

import csv
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from base64 import urlsafe_b64encode
from configparser import ConfigParser
from contextlib import closing, suppress
from hashlib import sha256
from http.client import HTTPConnection
from importlib.metadata import PackageNotFoundError
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import pandas as pd
import pytest
from packaging.requirements import Requirement
from saved import trained
from support import REPOSITORY, SOURCE, in_a_notebook, write_dataset

from recbole_ext import load, refit, register_model
from recbole_ext.cli import main
from recbole_ext.inference.packing import requirements, wheel
from recbole_ext.runtime.engine import open_compiled
from recbole_ext.runtime.store import EventStore
from recbole_ext.runtime.tables import records
from recbole_ext.training import kept, model_folder

STORED = REPOSITORY / "tests/stored"
EASE, ITFR = STORED / "models-v3/EASE", STORED / "models-v3/ITFR"
HISTORY = [{"item_id": "i1", "rating": 5}, {"item_id": "i2", "rating": 2}]
# With -S, Python reads no .pth file, and so does not find an editable install.
SERVE = """
import sys
from importlib.metadata import distribution
sys.modules |= dict.fromkeys(["torch", "recbole", "pandas", "pyarrow", "sklearn", "lightgbm", "onnx"])
try:
    from recbole_ext import load
except ImportError as error:
    print(error, flush=True)
sys.exit(distribution("recbole-ext-runtime").entry_points["recbole-ext-serve"].load()())
"""


def pack(model, out="packed", *flags):
    return main(["pack", str(model), f"--out={out}", *flags])


def post(folder, user, item):
    """As a server does."""
    rows = open_compiled(Path(folder)).live_rows(
        records([{"user_id": user, "item_id": item}], "events"), None
    )
    with closing(EventStore(Path(folder))) as store:
        store.add(rows)


def required(out="packed"):
    return {Requirement(line).name for line in Path(out, "requirements.txt").read_text().splitlines()[2:]}


def assert_same(found, expected):
    found = pd.DataFrame(found)
    assert found.item_id.tolist() == expected.item_id.tolist()
    assert found.score.tolist() == pytest.approx(expected.score.tolist(), abs=1e-4)


def test_the_wheel_alone_serves_the_lists_of_load():
    assert pack(ITFR) == 0
    ZipFile(Path("packed", Path("packed/requirements.txt").read_text().splitlines()[1])).extractall("site")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def ask(path, **body):
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("POST", path, json.dumps(body).encode(), {"Content-Type": "application/json"})
            return json.load(connection.getresponse())

    model, path = load(ITFR), os.pathsep.join([os.path.abspath("site"), sysconfig.get_path("platlib")])
    command = [sys.executable, "-S", "-c", SERVE, "model", f"--port={port}"]
    variables = os.environ | {"PYTHONPATH": path, "RECBOLE_EXT_TOKEN": ""}
    with subprocess.Popen(command, cwd="packed", env=variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            known = None
            while not known:
                assert server.poll() is None
                time.sleep(0.05)
                with suppress(ConnectionError):
                    known = ask("/recommend", users=["u1"])
            assert_same(known["rows"], model.recommend("u1"))
            assert_same(
                ask("/recommend", history=HISTORY)["rows"], model.recommend(history=pd.DataFrame(HISTORY))
            )
            assert_same(ask("/similar", items=["i1"])["rows"], model.similar_items("i1"))
            assert ask("/events", events=[{"user_id": "anna", "item_id": "i3"}])["stored"] == 1
            assert_same(ask("/recommend", users=["anna"])["rows"], load("packed").recommend("anna"))
        finally:
            server.terminate()
        assert "recbole_ext.load needs the whole of recbole-ext" in server.stdout.read()


def test_the_wheel_has_a_true_record_and_a_version_that_follows_its_content(monkeypatch):
    for name in ("first", "again", "changed"):
        Path(name).mkdir()
    first = wheel.write_wheel(Path("first"))
    with ZipFile(first) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
        archive.extractall("source")
    info = first.name.removesuffix("-py3-none-any.whl") + ".dist-info"
    *record, last = csv.reader(files.pop(f"{info}/RECORD").decode().splitlines())
    assert last == [f"{info}/RECORD", "", ""]
    assert record == [
        [name, "sha256=" + urlsafe_b64encode(sha256(content).digest()).decode()[:-1], str(len(content))]
        for name, content in files.items()
    ]
    assert f"\nVersion: {first.name.split('-')[1]}\n" in files[f"{info}/METADATA"].decode()
    assert not [name for name in files if re.match("recbole_ext/(models|training|inference|cli)/", name)]

    monkeypatch.setattr(wheel, "_ROOT", Path("source").absolute())
    assert wheel.write_wheel(Path("again")).read_bytes() == first.read_bytes()
    with open("source/recbole_ext/data/ids.py", "a") as file:
        file.write("\n")
    assert wheel.write_wheel(Path("changed")).name != first.name


def test_the_requirements_are_what_the_wheel_imports():
    importers, owners = {}, {"yaml": "pyyaml", "pydantic_core": "pydantic"}
    with ZipFile(wheel.write_wheel(Path())) as archive:
        for file in (name for name in archive.namelist() if name.endswith(".py")):
            for name in wheel.imports_in(archive.read(file)):
                if (top := name.partition(".")[0]) not in {*sys.stdlib_module_names, "recbole_ext"}:
                    importers.setdefault(owners.get(top, top).replace("_", "-"), set()).add(Path(file).stem)
                elif name.startswith("recbole_ext.runtime.forms.graph"):
                    importers.setdefault("graph", set()).add(Path(file).stem)
    # Only the forms of `networks` reach ONNX Runtime.
    assert (importers.pop("onnxruntime"), importers.pop("graph")) == ({"graph"}, {"networks"})
    assert importers.keys() | {"httptools"} == requirements.OF_EVERY_MODEL.keys()
    (setup := ConfigParser()).read(REPOSITORY / "setup.cfg")
    declared = (setup["options"]["install_requires"] + setup["options.extras_require"]["serve"]).split()
    oldest = requirements.OF_EVERY_MODEL | requirements.OF_NETWORKS
    assert {f"{name}>={version}" for name, version in oldest.items()} <= set(declared)


def test_a_pin_gives_way_on_a_python_that_its_release_does_not_name(monkeypatch):
    def installed(name):
        if name == "uvicorn":
            raise PackageNotFoundError(name)
        minors = {"numpy": [12, 13], "scipy": [11, 12], "filelock": []}.get(name, [11, 12, 13])
        classifiers = [f"Programming Language :: Python :: 3.{minor}" for minor in minors]
        return SimpleNamespace(version="9+cpu", metadata=SimpleNamespace(get_all=lambda *_: classifiers))

    monkeypatch.setattr(requirements, "distribution", installed)
    monkeypatch.setattr(requirements, "THIS_PYTHON", (3, 12))
    lines = list(map(Requirement, requirements.requirements(has_network=False)))
    for python, numpy, scipy in (("3.11", "<=9", "==9"), ("3.12", "==9", "==9"), ("3.13", "==9", ">=9")):
        pins = {
            line.name: str(line.specifier)
            for line in lines
            if not line.marker or line.marker.evaluate({"python_version": python})
        }
        others = dict.fromkeys(requirements.OF_EVERY_MODEL, "==9")
        assert pins == others | {"numpy": numpy, "scipy": scipy, "uvicorn": ">=0.58"}


@pytest.mark.parametrize(
    "stored", ["models-v1/TAMMF", "links-v3/AM_LST", "logs-v5/Blend", "updated-v4/model"]
)
def test_an_older_model_answers_as_it_did(stored, caplog):
    assert pack(STORED / stored) == 0
    before, packed = load(STORED / stored), open_compiled(Path("packed"))
    assert_same(packed.recommend(k=3), before.recommend(k=3))
    assert_same(packed.similar_items(before.items[:3]), before.similar_items(before.items[:3]))
    assert "cannot follow new events" not in caplog.text


def test_an_update_compiles_an_older_model_anew(toy, caplog):
    """Format 3 reads items with no training row as history, and the present one does not."""
    is_last = toy.timestamp == toy.groupby("user_id").timestamp.transform("max")
    write_dataset(toy.assign(item_id=toy.item_id.mask(is_last, "late")))
    trained("GRU4Rec")
    contents = model_folder.uncompiled(model_folder.read(Path("out/model")))
    model_folder.write(Path("old"), contents._replace(manifest=contents.manifest | {"format_version": 3}))
    assert pack("old") == 0
    load("packed").update(pd.DataFrame({"user_id": ["u1"], "item_id": "i2"})).save("packed/model")
    assert "could not be compiled" not in caplog.text


@pytest.mark.parametrize("name", ["HARMF", "NMACDR"])
def test_lists_that_cannot_follow_new_events_are_warned_of(name, caplog):
    assert pack(STORED / "models-v1" / name) == 0
    assert f"the lists of this {name} model cannot follow new events" in caplog.text


def test_packing_again_keeps_the_events_the_versions_and_the_removals(capsys):
    assert pack(EASE, "source") == 0
    post("source/model", "anna", "i1")
    assert pack("source") == 0
    assert "onnxruntime" not in required()
    post("packed/model", "ben", "i2")
    load("packed").remove(users=["u1"]).save("packed/model")
    post("packed/model", "cleo", "i3")
    stale = Path("packed", f"{wheel.NAME}-0.1-py3-none-any.whl")
    stale.touch()
    Path("packed/notes.txt").touch()
    assert pack("source") == 0
    assert "requirements have changed" not in capsys.readouterr().out
    assert pack(ITFR) == 0
    assert "requirements have changed" in capsys.readouterr().out
    assert not stale.exists() and Path("packed/notes.txt").exists()
    assert load("packed").engine.data.traits.label.startswith("ITFR")
    assert {"anna", "ben", "cleo", "u1"} & set(load("packed").users) == {"anna", "ben", "cleo"}
    assert len(kept.numbered(Path("packed/model"))) == 1
    # A rollback would bring ITFR back.
    assert pack("source") == 0
    assert "onnxruntime" in required()


def test_a_refit_of_a_packed_folder_trains_on_the_posted_events(toy):
    trained("EASE")
    assert pack("out") == 0
    post("packed/model", "anna", "new")
    files = {path: path.read_bytes() for path in Path("packed").glob("*") if path.is_file()}
    refit("out", out="packed")
    assert "new" in open_compiled(Path("packed")).recommend("u1", k=99)["item_id"]
    assert files == {path: path.read_bytes() for path in files}
    assert pack("packed") == 0
    assert Path("packed/results.json").exists()
    assert pack("out") == 0
    assert not Path("packed/results.json").exists()


def test_a_class_of_ones_own_is_packed_and_stays_compiled(toy):
    register_model(in_a_notebook())
    model = trained("Mine", protocol="next-item")
    assert model.engine.compiled is None
    assert pack("out") == 0
    assert refit("out", shutil.copytree("packed", "nightly")).engine.compiled
    assert_same(open_compiled(Path("packed")).recommend(k=3), model.recommend(k=3))
    load("packed").update(pd.DataFrame({"user_id": ["anna"], "item_id": "i1"})).save("packed/model")
    load("packed").remove(users=["u1"]).save("packed/model")
    assert len(open_compiled(Path("packed")).recommend("anna")["item_id"]) == 10


def test_a_model_that_cannot_be_compiled_is_refused(toy, capsys):
    through_numpy = "SCALE * vectors if vectors.requires_grad else torch.tensor(vectors.numpy())"
    register_model(in_a_notebook(SOURCE.replace("SCALE * vectors", through_numpy)))
    trained("Mine", protocol="next-item")
    assert pack("out") == 1
    assert re.search("Mine model in out cannot be packed.*ONNX.*recbole-ext serve", capsys.readouterr().err)
    assert not Path("packed").exists()


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("results.json", "holds a tested run"),
        ("model.json", "is a model's own folder"),
        ("requirements.txt", "requirements.txt was not written by pack"),
        ("Dockerfile", "Dockerfile was not written by pack"),
    ],
)
def test_a_folder_with_other_files_is_left_alone(file, message, capsys):
    Path("packed").mkdir()
    shutil.copy(EASE / "model.json", f"packed/{file}")
    assert pack(EASE) == 1
    assert message in capsys.readouterr().err
    assert os.listdir("packed") == [file]
