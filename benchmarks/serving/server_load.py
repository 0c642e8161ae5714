"""The server under 16 connections on loopback, which ask for one user's top 10, beside a release."""

import asyncio
import json
import shutil
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import numpy as np

from benchmarks.common import print_header, print_row
from benchmarks.serving.server_process import GONE, LIGHT, WHOLE, Client, Server, request
from recbole_ext.runtime import folder as model_folder

CONNECTIONS, SECONDS_TO_WARM = 16, 5


class Figures(NamedTuple):
    rate: float
    first_list: float


async def keep_asking(port: int, requests: list[bytes], seed: int, end: float) -> tuple[list[float], int]:
    """Each request's seconds, and the number of errors."""
    client, random, times, errors = Client(port), Random(seed), [], 0
    while (start := perf_counter()) < end:
        try:
            status, body = await client.send(random.choice(requests))
            errors += status != 200 or body.count(b'"rank"') != 10
        except GONE:
            errors += 1
        times.append(perf_counter() - start)
    client.close()
    return times, errors


async def load(port: int, requests: list[bytes], seconds: float) -> tuple[np.ndarray, int]:
    end = perf_counter() + seconds
    found = await asyncio.gather(*(keep_asking(port, requests, seed, end) for seed in range(CONNECTIONS)))
    return np.concatenate([times for times, _ in found]), sum(errors for _, errors in found)


async def measure(name: str, source: Path, options: Namespace, checkout: Path | None = None) -> Figures:
    manifest = json.loads(((source := model_folder.find(source)) / model_folder.MANIFEST).read_bytes())
    # The first id is RecBole's padding.
    requests = [request("/recommend", {"users": [user], "k": 10}) for user in manifest["data"]["users"][1:]]
    with TemporaryDirectory() as work:
        live = Path(shutil.copytree(source, Path(work) / "model"))
        if checkout:
            server = Server([*WHOLE, "serve"], live, options.workers, checkout)
        else:
            server = Server(
                LIGHT if model_folder.COMPILED in manifest else [*WHOLE, "serve"], live, options.workers
            )
        try:
            first_list = await server.start(requests[0])
            await load(server.port, requests, SECONDS_TO_WARM)
            memory, cpu, start = server.megabytes(), server.cpu_seconds(), perf_counter()
            times, errors = await load(server.port, requests, options.seconds)
            rate, cpu = len(times) / (perf_counter() - start), server.cpu_seconds() - cpu
            print_row(
                *(name, options.workers, f"{rate:,.0f}", f"{1000 * cpu / len(times):.2f}"),
                *(f"{1000 * np.percentile(times, share):.1f}" for share in (50, 99)),
                *(errors, f"{memory:,.0f}, {server.megabytes():,.0f}", f"{first_list:.2f}"),
            )
        finally:
            server.stop()
    return Figures(rate, first_list)


def seconds_to_import_torch() -> float:
    start = perf_counter()
    # Python's clean-up at the end is no part of the import.
    subprocess.run([sys.executable, "-c", "import os, torch; os._exit(0)"], check=True)
    return perf_counter() - start


async def main(options: Namespace) -> None:
    figures = "Requests a second", "CPU a request, ms", "Median, ms", "99th percentile, ms", "Errors"
    print_header("Server", "Workers", *figures, "MB before, after", "First list, s")
    present = await measure("Present", options.model, options)
    if options.released:
        earlier = await measure("Released", options.released_model, options, options.released)
        print(f"\nRequests a second, against the released server: {present.rate / earlier.rate:.1f} times.")
    torch = min(seconds_to_import_torch() for _ in range(3))
    print(
        f"\n`import torch` takes {torch:.2f} s. The first list: {present.first_list / torch:.2f} times that."
    )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "model", type=Path, help="a saved model, as `benchmarks.serving.recommend --work` keeps"
    )
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=30, help="for each server; default: 30")
    parser.add_argument("--released", type=Path, metavar="CHECKOUT", help="an earlier release's repository")
    parser.add_argument(
        "--released_model", type=Path, metavar="DIR", help="the model as that release saved it"
    )
    if bool((given := parser.parse_args()).released) != bool(given.released_model):
        parser.error("Give both --released and --released_model, or neither.")
    asyncio.run(main(given))
