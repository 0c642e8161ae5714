"""How soon the light commands answer, and what a busy core costs a run."""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks import made_up
from benchmarks.common import print_header, print_row

_COMMAND = ["-c", "import sys; from recbole_ext.cli import main; sys.exit(main())"]
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "MKL_NUM_STRIPES")
_WAYS = {"One thread": {"OMP_NUM_THREADS": "1"}, "Default": {}, "Spinning": {"GOMP_SPINCOUNT": "300000"}}
_NETWORKS = {
    "TAMMF": ["--epochs=3", "--list_readout=False"],
    "ITFR": ["--epochs=1", "--item_links=False", "--attribute_links=False"],
}


def seconds_of(arguments: list[str], work: Path, **environment: str) -> float:
    usual = {key: value for key, value in os.environ.items() if key not in _THREAD_SETTINGS}
    start = perf_counter()
    subprocess.run(
        [sys.executable, *arguments], cwd=work, env=usual | environment, check=True, capture_output=True
    )
    return perf_counter() - start


def start_up(work: Path) -> None:
    made_up.write(work / "ratings.csv", made_up.ratings(1000, 50, 50))
    commands = {
        "`import torch`": ["-c", "import torch"],
        "`--help`": [*_COMMAND, "--help"],
        "`run --help`": [*_COMMAND, "run", "--help"],
        "`convert`, 1,000 rows": [
            *_COMMAND,
            "convert",
            "table",
            "ratings.csv",
            "--name=small",
            "--overwrite",
        ],
    }
    rounds = [{name: seconds_of(arguments, work) for name, arguments in commands.items()} for _ in range(7)]
    medians = {name: median(times[name] for times in rounds) for name in commands}
    print_header("Command", "Seconds", "Against `import torch`")
    for name, seconds in medians.items():
        print_row(name, f"{seconds:.2f}", f"{seconds / medians['`import torch`']:.2f}")


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def threads(work: Path, model: str, busy: int, rounds: int) -> None:
    run = [*_COMMAND, "run", f"--model={model}", "--dataset=ml-100k", "--results_dir=out", *_NETWORKS[model]]
    seconds: dict[str, list[float]] = {name: [] for name in _WAYS}
    for done in range(rounds):
        for name, environment in _WAYS.items():
            # Beside a busy process, spinning is too slow to repeat.
            if busy and done and "GOMP_SPINCOUNT" in environment:
                continue
            with busy_processes(busy):
                seconds_of(run, work, **environment)
            seconds[name].append(json.loads((work / "out/results.json").read_text())["train_seconds"])
    one, default, spinning = map(median, seconds.values())
    ratios = f"{default / one:.2f}", f"{default / spinning:.2f}"
    print_row(model, busy, f"{one:.1f}", f"{default:.1f}", f"{spinning:.1f}", *ratios)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="runs behind each time of training")
    rounds = parser.parse_args().rounds
    with TemporaryDirectory() as folder:
        start_up(Path(folder))
        print()
        print_header("Model", "Busy processes", *_WAYS, "Default / one thread", "Default / spinning")
        for name, busy in product(_NETWORKS, (0, 1)):
            threads(Path(folder), name, busy, rounds)
