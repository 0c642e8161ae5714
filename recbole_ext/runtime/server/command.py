"""`recbole-ext-serve`, which needs no PyTorch, and all that `recbole-ext serve` shares with it."""

import os
import socket
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from recbole_ext.common.errors import RecboleExtError, SettingError
from recbole_ext.runtime.server.guard import is_loopback
from recbole_ext.runtime.server.request_log import open_for_appending
from recbole_ext.runtime.server.settings import TOKEN, Settings
from recbole_ext.version import VERSION

_SHORTEST_TOKEN = 16


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(
        prog="recbole-ext-serve",
        description="Answer HTTP requests with a compiled model.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=VERSION)
    configure(parser)
    try:
        serve(parser.parse_args(arguments), "recbole_ext.runtime.engine:open_compiled")
    except KeyboardInterrupt:
        return 130
    except (RecboleExtError, OSError, ModuleNotFoundError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="DIR/model", help="a model saved here later is taken up")
    parser.add_argument(
        "--host", default="127.0.0.1", help="default: 127.0.0.1; any but loopback needs a token"
    )
    parser.add_argument("--port", type=int, default=8000, help="default: 8000")
    parser.add_argument("--workers", type=int, default=1, help="processes, each with a copy of the model")
    parser.add_argument(
        "--token_file", type=Path, metavar="FILE", help=f"default: the token in the variable {TOKEN}"
    )
    parser.add_argument(
        "--request_log", type=Path, metavar="FILE", help="add a line of JSON to it for each request"
    )


def serve(arguments: Namespace, loader: str, loader_arguments: Sequence[str] = ()) -> None:
    """`loader` is written `module:function`. Given the folder and `loader_arguments`, it opens an engine."""
    if not all(map(find_spec, ("uvicorn", "httptools", "prometheus_client"))):
        raise SettingError(
            "The server needs more packages. Run: pip install uvicorn httptools prometheus-client"
        )
    from recbole_ext.runtime.server import workers

    if arguments.workers < 1 or not 0 <= arguments.port < 2**16:
        raise SettingError("--workers must be at least 1, and --port from 0 to 65535.")
    os.environ[TOKEN] = _token(arguments)
    _check_address(arguments.host, arguments.port)
    if log := arguments.request_log and str(arguments.request_log.expanduser().absolute()):
        os.close(open_for_appending(log))
    settings = Settings(str(arguments.model.expanduser().absolute()), loader, loader_arguments, log)
    settings.put_in_environment()
    if arguments.workers > 1:
        # Or Uvicorn would start workers that fail, again and again.
        settings.open_engine(Path(settings.model))
    workers.run(arguments.host, arguments.port, arguments.workers)


def _token(arguments: Namespace) -> str:
    file = arguments.token_file
    token = (file.expanduser().read_text("latin-1") if file else os.environ.get(TOKEN, "")).strip()
    if (file or token) and (len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable())):
        raise SettingError(
            f"The token in {file or TOKEN} must be a line of {_SHORTEST_TOKEN} or more ASCII characters."
        )
    if not token and not is_loopback(arguments.host):
        raise SettingError(
            f"--host={arguments.host} lets other machines read every user's lists, so it needs a token. "
            f"Put one in the variable {TOKEN}, or name a --token_file."
        )
    return token


def _check_address(host: str, port: int) -> None:
    """Uvicorn would find out only once the model is loaded."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind((host, port))
    except OSError as error:
        raise SettingError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Give another --port or --host."
        ) from None
