"""`recbole-ext serve` under 16 connections on loopback, with a new model saved halfway."""

import json
import os
import socket
import subprocess
import sys
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import numpy as np
import pandas as pd
import psutil

import recbole_ext
from benchmarks.common import print_header, print_row

CONNECTIONS, SECONDS = 16, 60
_COMMAND = "from recbole_ext.cli import main; main()"


def loaded_at(port: int) -> str | None:
    with suppress(OSError):
        (connection := HTTPConnection("127.0.0.1", port)).request("GET", "/health")
        return json.load(connection.getresponse())["loaded_at"]
    return None


def keep_asking(port: int, users: list[str], seed: int, end: float) -> tuple[list[float], int]:
    """Each request's seconds, and the number of errors."""
    connection, random, times, errors = HTTPConnection("127.0.0.1", port, timeout=30), Random(seed), [], 0
    while (start := perf_counter()) < end:
        body = json.dumps({"users": [random.choice(users)], "k": 10}).encode()
        try:
            connection.request("POST", "/recommend", body, {"Content-Type": "application/json"})
            errors += len(json.load(connection.getresponse()).get("rows", ())) != 10
        except (OSError, HTTPException, ValueError):
            errors += 1
            connection.close()
        times.append(perf_counter() - start)
    return times, errors


def measure(source: Path, workers: int, live: Path) -> None:
    model = recbole_ext.load(source)
    model.save(live)
    fresh = model.update(pd.DataFrame({"user_id": "new", "item_id": model.items[:3], "rating": 4}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = [str(live), f"--port={port}", f"--workers={workers}"]
    quiet = {"stderr": subprocess.DEVNULL, "env": os.environ | {"RECBOLE_EXT_TOKEN": ""}}
    server = psutil.Popen([sys.executable, "-c", _COMMAND, "serve", *flags], **quiet)
    try:
        while not (first := loaded_at(port)):
            if server.poll() is not None:
                sys.exit(f"The server has stopped. See why with: recbole-ext serve {source}")
            sleep(0.5)
        # The other workers may still be loading.
        sleep(5 * (workers - 1))
        start, memory = perf_counter(), []
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            askers = [
                pool.submit(keep_asking, port, model.users, n, start + SECONDS) for n in range(CONNECTIONS)
            ]
            for share in (0.15, 0.45, 0.5, 0.75, 0.98):
                sleep(max(0, start + share * SECONDS - perf_counter()))
                if share == 0.5:
                    fresh.save(live)
                else:
                    memory.append(
                        sum(each.memory_info().rss for each in (server, *server.children())) / 2**30
                    )
        is_swapped = str(loaded_at(port)) > first
    finally:
        server.terminate()
        server.wait()
    times = np.concatenate([asker.result()[0] for asker in askers])
    latencies = (f"{1000 * np.percentile(times, share):.0f}" for share in (50, 99))
    print_row(
        *(repr(model).split()[0][1:], workers, f"{len(times) / SECONDS:.0f}", *latencies),
        *(sum(asker.result()[1] for asker in askers), "yes" if is_swapped else "no"),
        ", ".join(f"{size:.2f}" for size in memory),
    )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        type=Path,
        nargs="+",
        help="saved models, as `benchmarks.serving.recommend --work` keeps them",
    )
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    figures = "Requests a second", "Median, ms", "99th percentile, ms", "Errors", "New model taken up"
    print_header("Model", "Workers", *figures, "GB at 9, 27, 45 and 59 s")
    for path in options.models:
        with TemporaryDirectory() as folder:
            measure(path, options.workers, Path(folder))
