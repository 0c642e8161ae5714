import shutil
import socket
from pathlib import Path
from threading import Thread

import pandas as pd
import pytest
import uvicorn
from clients import Client, wait_for
from support import REPOSITORY

from recbole_ext import load
from recbole_ext.cli.serve import open_engine
from recbole_ext.runtime.server.app import App
from recbole_ext.runtime.server.connection import Connection
from recbole_ext.runtime.server.current import CurrentModel
from recbole_ext.runtime.server.metrics import Metrics
from recbole_ext.runtime.server.request_log import RequestLog


@pytest.fixture(scope="session")
def shop_folder(tmp_path_factory):
    """Item n is hidden if 4 divides n, and was added in the month n % 12 + 1."""
    model = load(REPOSITORY / "tests/stored/models-v3/EASE")
    items = pd.DataFrame({"item_id": model.items})
    numbers = items.item_id.str[1:].astype(int)
    items["hidden"], items["colour"] = numbers % 4 == 0, [["red", "blue"][n % 2] for n in numbers]
    items["added"] = [f"2024-{n % 12 + 1:02}-15" for n in numbers]
    model.update(items=items).save(folder := tmp_path_factory.mktemp("shop") / "model")
    return folder


@pytest.fixture(scope="session")
def shop(shop_folder):
    return load(shop_folder)


@pytest.fixture
def live(shop_folder):
    """The test's own copy of the shop's model."""
    return Path(shutil.copytree(shop_folder, "live")).absolute()


@pytest.fixture
def current(live, monkeypatch):
    monkeypatch.setattr("recbole_ext.runtime.server.current._SECONDS_BETWEEN_LOOKS", 0.02)
    # However busy the machine is, this model's lists count as quick.
    monkeypatch.setattr("recbole_ext.runtime.server.limits.QUICK_SECONDS", 600)
    return CurrentModel(live, open_engine, Metrics())


@pytest.fixture
def client(current):
    """Of a server in a thread of the test's process, so that the test can change its limits and its model."""
    app = App(current, current._metrics, log=RequestLog("requests.jsonl"))
    options = {"http": Connection, "log_config": None, "timeout_graceful_shutdown": 1, "ws": "none"}
    server = uvicorn.Server(uvicorn.Config(app, **options))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        # The kernel would otherwise hold a whole reply that nobody reads.
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**16)
        thread = Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        wait_for(lambda: server.started and "likeness" in vars(current.served.engine))
        with Client(listening.getsockname()[1]) as client:
            yield client
        server.should_exit = True
        thread.join(60)
