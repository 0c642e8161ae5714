"""The size of a packed model's environment, and its time from the start to the first list."""

import json
import os
import socket
import subprocess
import sys
import venv
from argparse import ArgumentParser
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from time import perf_counter, sleep

from benchmarks.common import print_header, print_row
from recbole_ext import load
from recbole_ext.inference.packing.folder import pack

# The packed server must not find this checkout.
_VARIABLES = {
    key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "RECBOLE_EXT_TOKEN")
}


def megabytes(folder: Path) -> float:
    sizes = (Path(parent, name).lstat().st_size for parent, _, names in os.walk(folder) for name in names)
    return sum(sizes) / 1e6


def has_listed(port: int, user: str) -> bool:
    with suppress(ConnectionError), closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(
            "POST", "/recommend", json.dumps({"users": [user]}).encode(), {"Content-Type": "application/json"}
        )
        if not (reply := json.load(connection.getresponse())).get("rows"):
            sys.exit(f"The server gave no list: {reply}")
        return True
    return False


def seconds_to_a_list(environment: Path, folder: Path, user: str) -> float:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command, start = [str(environment / "bin/recbole-ext-serve"), "model", f"--port={port}"], perf_counter()
    with (
        TemporaryFile("w+") as log,
        subprocess.Popen(command, cwd=folder, env=_VARIABLES, stderr=log) as server,
    ):
        try:
            while not has_listed(port, user):
                if server.poll() is not None:
                    log.seek(0)
                    sys.exit(f"The server has stopped:\n{log.read()[-2000:]}")
                sleep(0.005)
            return perf_counter() - start
        finally:
            server.terminate()


def seconds_to_import_torch() -> float:
    """From the start of a process too, but without the time that it takes to end."""
    start = perf_counter()
    subprocess.run([sys.executable, "-c", "import os, torch; os._exit(0)"], env=_VARIABLES, check=True)
    return perf_counter() - start


def measure(source: Path, work: Path, repeats: int) -> None:
    pack(source, folder := work / "pack")
    venv.create(environment := work / "environment", with_pip=True, symlinks=True)
    install = [str(environment / "bin/pip"), "install", "--quiet", "-r", "requirements.txt"]
    subprocess.run(install, cwd=folder, env=_VARIABLES, check=True)
    model = load(folder)
    # They take turns. The first turn only fills the system's cache of files.
    turns = [
        (seconds_to_a_list(environment, folder, model.users[0]), seconds_to_import_torch())
        for _ in range(repeats + 1)
    ]
    first_list, torch = map(median, zip(*turns[1:], strict=True))
    sizes = f"{megabytes(environment):.0f}", f"{megabytes(folder / 'model'):.1f}"
    times = (f"{each:.2f}" for each in (first_list, torch, first_list / torch))
    print_row(model.engine.data.traits.label, *sizes, *times)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL", help="saved models")
    parser.add_argument("--repeats", type=int, default=5, help="the median of so many starts is shown")
    options = parser.parse_args()
    print_header(
        "Model", "Environment, MB", "Model, MB", "Start to first list, s", "`import torch`, s", "Ratio"
    )
    for path in options.models:
        with TemporaryDirectory() as temporary:
            measure(path, Path(temporary), options.repeats)
