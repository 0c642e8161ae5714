"""The server, as a real process on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

import pandas as pd
import pytest
import requests
from support import REPOSITORY

from recbole_ext import load
from recbole_ext.cli import main

STORED = REPOSITORY / "tests/stored"
TOKEN = "a-token-of-this-test"
MAIN = "from recbole_ext.cli import main\nif __name__ == '__main__':\n    raise SystemExit(main())"


def logged():
    return Path("server.log").read_text()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            if condition():
                return
        time.sleep(0.1)
    raise TimeoutError(logged())


@contextmanager
def serving(*flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    Path("command.py").write_text(MAIN)
    with Path("server.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "command.py", "serve", "live", f"--port={port}", *flags], stderr=log
        )

    def ask(path, body=None, **options):
        with requests.Session() as session:
            session.trust_env = False
            method = "GET" if body is None and "data" not in options else "POST"
            return session.request(method, f"http://127.0.0.1:{port}{path}", json=body, timeout=60, **options)

    try:
        wait_for(lambda: ask("/health").ok)
        yield ask
    finally:
        server.terminate()
        server.wait(60)


@pytest.mark.slow
def test_it_answers_as_python_does_and_refuses_bad_input():
    shutil.copytree(STORED / "models-v1/TAMMF", "live")
    model, history = load("live"), [{"item_id": "i1", "rating": 5}]
    pairs = [{"user_id": "u1", "item_id": "i3"}]
    with serving() as ask:
        wish = {"users": ["u1", "u2"], "k": 2, "exclude": ["i3"]}
        for path, body, expected in [
            ("/recommend", wish, model.recommend(**wish)),
            ("/recommend", {"history": history}, model.recommend(history=pd.DataFrame(history))),
            ("/similar", {"items": "i1", "k": 3}, model.similar_items("i1", 3)),
            ("/predict", {"frame": pairs}, pd.DataFrame(pairs).assign(prediction=model.predict)),
        ]:
            pd.testing.assert_frame_equal(pd.DataFrame(ask(path, body).json()["rows"]), expected)
        (row,) = ask("/recommend", {"users": "new", "k": 1, "unknown": "popular"}).json()["rows"]
        assert (row["fallback"], row["score"]) == (True, None)
        assert ask("/openapi.json").json()["paths"].keys() == {
            "/health",
            "/recommend",
            "/predict",
            "/similar",
        }
        assert ask("/docs").ok

        as_json = {"Content-Type": "application/json"}
        for reply, status, message in [
            (ask("/recommend", {"users": "new"}), 400, "Unknown user: 'new'"),
            (ask("/recommend", {"users": "\ud800"}), 4, ""),
            (ask("/recommend", {"users": "u1", "where": {"a": 1}}), 400, "item table"),
            (ask("/recommend", {"history": [{"item_id": "i1"}]}), 400, "rating is missing"),
            (ask("/recommend", {"history": [history[0] | {"timestamp": "soon"}]}), 400, "like 2021-03-14"),
            (ask("/predict", {"frame": [pairs[0] | {"timestamp": 10**400}]}), 4, ""),
            (ask("/recommend", {"user": "u1"}), 422, "user: Extra inputs"),
            (
                ask("/recommend", {"users": "u1", "k": 1001}),
                422,
                "k: Input should be less than or equal to 1000",
            ),
            (ask("/recommend", {"users": ["u1"] * 1001}), 422, "at most 1000"),
            (ask("/recommend", {"users": ["u1"] * 101, "k": 1000}), 400, "100,000 rows"),
            (ask("/recommend", data="{", headers=as_json), 422, "JSON object"),
            (ask("/recommend", data=b" " * (2**20 + 1), headers=as_json), 413, "1,048,576 bytes"),
            (ask("/recommend", data=iter([b" " * 2**20, b" "]), headers=as_json), 413, "1,048,576 bytes"),
            (ask("/recommend", wish, headers={"Host": "shop.example"}), 403, "only as localhost"),
        ]:
            assert str(reply.status_code).startswith(str(status)), reply.text
            assert message in reply.json()["detail"]


@pytest.mark.slow
def test_workers_with_a_token_take_up_a_new_model_and_drop_no_request():
    old = load(STORED / "models-v2/ITFR")
    old.save("live")
    Path("token").write_text(f"{TOKEN}\n")
    signed, stopped = {"Authorization": f"Bearer {TOKEN}"}, Event()
    with serving("--workers=2", "--token_file=token") as ask, ThreadPoolExecutor(3) as pool:

        def is_known():
            reply = ask("/recommend", {"users": "new", "k": 1, "unknown": "popular"}, headers=signed)
            return not reply.json()["rows"][0]["fallback"]

        def keep_asking():
            return {is_known() for _ in iter(stopped.is_set, True)}

        for headers in ({}, {"Authorization": "Bearer other"}):
            assert ask("/recommend", {"users": "u1"}, headers=headers).status_code == 401
        # /health answers once either worker is up, and the other must not start on the damaged file.
        wait_for(lambda: logged().count("Application startup complete") == 2)
        askers = [pool.submit(keep_asking) for _ in range(3)]
        try:
            Path("live/model.json").write_text("{")
            wait_for(lambda: "Still serving the earlier model" in logged())
            old.update(pd.DataFrame({"user_id": ["new"], "item_id": ["i1"]})).save("live")
            wait_for(lambda: all(is_known() for _ in range(20)))
        finally:
            stopped.set()
        assert set().union(*(asker.result() for asker in askers)) == {False, True}
    assert "Traceback" not in logged()


def test_another_host_needs_a_token(monkeypatch, capsys):
    started = []
    monkeypatch.setattr("uvicorn.run", lambda *_, **options: started.append(options["host"]))
    monkeypatch.setattr(os, "environ", {})
    assert main(["serve", "live", "--host=0.0.0.0"]) == 1
    assert "needs a token" in capsys.readouterr().err
    os.environ["RECBOLE_EXT_TOKEN"] = "short"
    assert main(["serve", "live", "--host=0.0.0.0"]) == 1
    os.environ["RECBOLE_EXT_TOKEN"] = TOKEN
    assert main(["serve", "live", "--host=0.0.0.0"]) == main(["serve", "live"]) == 0
    assert started == ["0.0.0.0", "127.0.0.1"]
