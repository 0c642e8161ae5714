import socket
from threading import Thread
from types import SimpleNamespace

import pandas as pd
import pytest
import uvicorn
from clients import Client, wait_for
from support import REPOSITORY

from recbole_ext import load
from recbole_ext.runtime.server.app import create_app
from recbole_ext.runtime.server.connection import Connection


@pytest.fixture(scope="session")
def shop():
    """Item n is hidden if 4 divides n, and was added in the month n % 12 + 1."""
    model = load(REPOSITORY / "tests/stored/models-v3/EASE")
    items = pd.DataFrame({"item_id": model.items})
    numbers = items.item_id.str[1:].astype(int)
    items["hidden"], items["colour"] = numbers % 4 == 0, [["red", "blue"][n % 2] for n in numbers]
    items["added"] = [f"2024-{n % 12 + 1:02}-15" for n in numbers]
    return model.update(items=items)


@pytest.fixture
def client(shop):
    """Of a server in a thread of the test's process, so that the test can change its limits and its model."""
    current = SimpleNamespace(model=shop, loaded_at="", follow=lambda stopped: None)
    options = {"http": Connection, "log_config": None, "timeout_graceful_shutdown": 1}
    server = uvicorn.Server(uvicorn.Config(create_app(current, None), **options))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        # The kernel would otherwise hold a whole reply that nobody reads.
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**16)
        thread = Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        wait_for(lambda: server.started)
        with Client(listening.getsockname()[1]) as client:
            yield client
        server.should_exit = True
        thread.join(60)
