"""`recbole-ext serve`: answer HTTP requests with a saved model."""

import json
import os
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from recbole_ext.common.errors import SettingError

_SHORTEST_TOKEN = 16


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="DIR/model", help="a model saved here later is taken up")
    parser.add_argument(
        "--host", default="127.0.0.1", help="default: 127.0.0.1; any but loopback needs a token"
    )
    parser.add_argument("--port", type=int, default=8000, help="default: 8000")
    parser.add_argument("--workers", type=int, default=1, help="processes, each with a copy of the model")
    parser.add_argument(
        "--token_file", type=Path, metavar="FILE", help="default: the token in the variable RECBOLE_EXT_TOKEN"
    )


def handle(arguments: Namespace) -> None:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise SettingError("serve needs FastAPI and Uvicorn. Run: pip install fastapi uvicorn")
    import uvicorn

    from recbole_ext.inference.recommender import load
    from recbole_ext.runtime.server import app, limits
    from recbole_ext.runtime.server.connection import Connection
    from recbole_ext.runtime.server.guard import is_loopback
    from recbole_ext.runtime.server.stopping import stopping_in_time

    if arguments.workers < 1 or not 0 <= arguments.port < 2**16:
        raise SettingError("--workers must be at least 1, and --port from 0 to 65535.")
    file, folder = arguments.token_file, arguments.model.expanduser().absolute()
    token = (file.expanduser().read_text("latin-1") if file else os.environ.get(app.TOKEN, "")).strip()
    if (file or token) and (len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable())):
        raise SettingError(
            f"The token in {file or app.TOKEN} must be a line of {_SHORTEST_TOKEN} or more ASCII characters."
        )
    if not token and not is_loopback(arguments.host):
        raise SettingError(
            f"--host={arguments.host} lets other machines read every user's lists, so it needs a token. "
            f"Put one in the variable {app.TOKEN}, or name a --token_file."
        )
    if arguments.workers > 1:
        # Or Uvicorn would start workers that fail, again and again.
        load(folder)
    own_code = [str(path.absolute()) for path in arguments.models_from or ()]
    settings = {"model": str(folder), "workers": arguments.workers, "models_from": own_code}
    os.environ |= {app.TOKEN: token, app.SETTINGS: json.dumps(settings)}
    with stopping_in_time():
        uvicorn.run(
            f"{app.__name__}:from_environment",
            factory=True,
            host=arguments.host,
            port=arguments.port,
            workers=arguments.workers,
            access_log=False,
            http=Connection,
            ws="none",
            # uvloop would take the wake-up socket from `stopping_in_time`.
            loop="asyncio",
            timeout_graceful_shutdown=limits.SECONDS_TO_FINISH,
            # A worker answers no check while it imports PyTorch.
            timeout_worker_healthcheck=120,
        )
