"""The server, as a real process on loopback."""

import json
import os
import re
import shutil
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import pandas as pd
import psutil
import pytest
from clients import Client, posted, reply_on, wait_for
from support import REPOSITORY

from recbole_ext import load
from recbole_ext.cli import main
from recbole_ext.runtime.server import command

STORED = REPOSITORY / "tests/stored"
TOKEN = "a-token-of-this-test"
CAP = "import resource\nresource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32))"
# A request to /predict starts a job that never ends, and stops the event loop too if it has no rows.
STUCK = """
import pathlib, sys, time
from recbole_ext.runtime.server import answers, limits

def stick(*_):
    pathlib.Path("stuck").write_text(str(sys.getswitchinterval()))
    time.sleep(600)

answers.predict = lambda body, _: answers.Job(0, stick) if body.frame else stick()
limits.SECONDS_TO_SEND, limits.SECONDS_TO_FINISH, limits.SECONDS_TO_STOP = 600, 1, {seconds_to_stop}
"""
MAIN = "from {} import main\nif __name__ == '__main__':\n    raise SystemExit(main())"
LIGHT = "import sys\nsys.modules |= dict.fromkeys(['torch', 'pandas', 'pyarrow', 'sklearn'])"


def logged():
    return Path("server.log").read_text()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def suspended(process):
    process.suspend()
    try:
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        process.resume()


@contextmanager
def serving(*flags, prelude="", is_light=True):
    """Gives a client and the process. Each worker runs `prelude` first. A light one cannot import PyTorch."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    first, module, words = (LIGHT, command.__name__, []) if is_light else ("", "recbole_ext.cli", ["serve"])
    Path("command.py").write_text(f"{CAP}\n{first}\n{prelude}\n{MAIN.format(module)}")
    with Path("server.log").open("w") as log:
        server = psutil.Popen(
            [sys.executable, "command.py", *words, "live", f"--port={port}", *flags], stderr=log
        )
    try:
        with Client(port) as ask:
            wait_for(lambda: server.poll() is not None or ask("/health").ok)
            assert server.poll() is None, logged()
            yield ask, server
    finally:
        if server.poll() is None:
            server.terminate()
            server.wait(60)


@pytest.mark.slow
def test_it_answers_as_python_does_and_refuses_bad_input():
    shutil.copytree(STORED / "models-v1/TAMMF", "live")
    model, history = load("live"), [{"item_id": "i1", "rating": 5}]
    pairs = [{"user_id": "u1", "item_id": "i3"}]
    with serving(is_light=False) as (ask, _):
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
            "/events",
            "/metrics",
        }
        assert ask("/docs").ok

        as_json = {"Content-Type": "application/json"}
        for reply, status, message in [
            (ask("/recommend", {"users": "new"}), 400, "Unknown user: 'new'"),
            (ask("/recommend", {"users": "\ud800"}), 422, "half of a character"),
            (ask("/recommend", {"users": "u1", "where": {"a": 1}}), 400, "item table"),
            (ask("/recommend", {"history": [{"item_id": "i1"}]}), 400, "for rating_column"),
            (ask("/recommend", {"history": [history[0] | {"timestamp": "soon"}]}), 400, "as 2021-03-14"),
            (ask("/predict", {"frame": [pairs[0] | {"timestamp": 10**400}]}), 422, "40 digits"),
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
            assert reply.status_code == status, reply.text
            assert message in reply.json()["detail"]


@pytest.mark.slow
def test_workers_with_a_token_take_up_a_new_model_drop_no_request_and_end_though_one_hangs(live, shop):
    Path("token").write_text(f"{TOKEN}\n")
    signed, stopped = {"Authorization": f"Bearer {TOKEN}"}, Event()
    flags = "--workers=2", "--token_file=token", "--request_log=requests.jsonl"
    with (
        serving(*flags, prelude=STUCK.format(seconds_to_stop=1)) as (ask, server),
        ThreadPoolExecutor(3) as pool,
    ):

        def is_known():
            reply = ask("/recommend", {"users": "stranger", "k": 1, "unknown": "popular"}, headers=signed)
            return not reply.json()["rows"][0]["fallback"]

        def keep_asking():
            return {is_known() for _ in iter(stopped.is_set, True)}

        for headers in ({}, {"Authorization": "Bearer other"}):
            for path, body in [("/recommend", {}), ("/events", {"events": []}), ("/metrics", None)]:
                assert ask(path, body, headers=headers).status_code == 401
        assert ask("/openapi.json").json()["paths"]["/events"]["post"]["security"]
        # /health answers once either worker is up, and the other must not start on the damaged file.
        wait_for(lambda: logged().count("Application startup complete") == 2)
        askers = [pool.submit(keep_asking) for _ in range(3)]
        try:
            whole = (manifest := live / "model.json").read_bytes()
            manifest.write_text("{")
            wait_for(lambda: "Still serving the earlier model" in logged())
            manifest.write_bytes(whole)
            shop.update(pd.DataFrame({"user_id": ["stranger"], "item_id": ["i1"]})).save("live")
            wait_for(lambda: all(is_known() for _ in range(20)))
        finally:
            stopped.set()
        assert set().union(*(asker.result() for asker in askers)) == {False, True}

        pool.submit(ask, "/predict", {"frame": []}, headers=signed)
        wait_for(Path("stuck").exists)
        workers = server.children()
        server.terminate()
        assert server.wait(60) == 143
        wait_for(lambda: all(map(has_ended, workers)))
    assert "Traceback" not in logged()
    text = Path("requests.jsonl").read_text()
    assert len({json.loads(line)["version"] for line in text.splitlines()}) == 2
    assert TOKEN not in text


@pytest.mark.slow
def test_every_worker_knows_an_event_and_counts_it_and_so_does_the_next_server(live):
    with serving("--workers=2") as (ask, server):
        wait_for(lambda: logged().count("Application startup complete") == 2)
        workers = [psutil.Process(int(pid)) for pid in re.findall(r"server process \[(\d+)", logged())]
        items = ask.listed("u1")[:2]
        for writer, reader, item in zip(workers, workers[::-1], items, strict=True):
            with suspended(reader):
                assert ask("/events", {"events": [{"user_id": "u1", "item_id": item}]}).json() == {
                    "stored": 1
                }
            with suspended(writer):
                assert item not in ask.listed("u1")
        counts = ask.metrics()
        assert (counts["events_stored_total",], counts["requests_total", "/recommend", "200"]) == (2, 3)
        metrics = Path(workers[0].environ()["PROMETHEUS_MULTIPROC_DIR"])
        # It dies while the server waits for its answer to a check, which comes twice a second.
        workers[0].suspend()
        time.sleep(0.7)
        workers[0].kill()
        workers[0].wait(60)
        workers = server.children()
        server.kill()
        server.wait(60)
        # The other worker must not go on alone.
        wait_for(lambda: all(map(has_ended, workers)))
        shutil.rmtree(metrics)
    with serving() as (ask, _):
        assert not {*items} & {*ask.listed("u1")}


@pytest.mark.slow
def test_half_sent_requests_hold_little_memory_and_do_not_block_sigterm(live):
    with serving(prelude=STUCK.format(seconds_to_stop=600)) as (ask, server):
        before, request = server.memory_info().rss, posted("/recommend", {"users": "u1"}, 2**20)
        for _ in range(300):
            ask.start(request[:-1])
        assert ask("/recommend", {"users": "u1"}).ok
        assert server.memory_info().rss - before < 150 * 2**20
        running = ask.start(posted("/predict", {"frame": [{"user_id": "u1"}]}))
        wait_for(Path("stuck").exists)
        server.terminate()
        assert reply_on(running) == (503, {"detail": "The server is stopping. Try again."})
        server.wait(60)
    assert float(Path("stuck").read_text()) < sys.getswitchinterval()
    assert "Traceback" not in logged()


def test_another_host_needs_a_token(monkeypatch, capsys):
    started = []
    monkeypatch.setattr("uvicorn.Server.run", lambda server: started.append(server.config.host))
    monkeypatch.setattr(command, "_check_address", lambda *_: None)
    monkeypatch.setattr(os, "environ", {})
    assert main(["serve", "live", "--host=0.0.0.0"]) == 1
    assert "needs a token" in capsys.readouterr().err
    os.environ["RECBOLE_EXT_TOKEN"] = "short"
    assert main(["serve", "live", "--host=0.0.0.0"]) == 1
    os.environ["RECBOLE_EXT_TOKEN"] = TOKEN
    assert main(["serve", "live", "--host=0.0.0.0"]) == main(["serve", "live"]) == 0
    assert started == ["0.0.0.0", "127.0.0.1"]


def test_the_light_command_says_in_one_line_why_it_cannot_start(live, monkeypatch, capsys):
    monkeypatch.setattr(os, "environ", {})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            (["nowhere", "--workers=2"], "no saved model"),
            ([str(STORED / "models-v3/EASE"), "--workers=2"], "recbole-ext pack"),
            (["live", "--request_log=nowhere/log"], "--request_log"),
            (["live", f"--port={taken.getsockname()[1]}"], "another --port"),
        ]:
            assert command.main(["--port=0", *arguments]) == 1
            assert re.fullmatch(f"error: .*{message}.*\n", capsys.readouterr().err)
