"""How soon the light commands answer, and what a busy core costs a run."""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import made_up
from common import print_header, print_row

_COMMAND = ["-c", "import sys; from recbole_ext.cli import main; sys.exit(main())"]
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OMP_WAIT_POLICY", "GOMP_SPINCOUNT")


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


def threads(work: Path, model: str, busy: int) -> None:
    run = [*_COMMAND, "run", f"--model={model}", "--dataset=ml-100k", "--epochs=3", "--results_dir=out"]
    run += ["--list_readout=False"] * (model == "TAMMF")
    seconds = []
    for environment in ({"OMP_NUM_THREADS": "1"}, {}, {"GOMP_SPINCOUNT": "300000"}):
        with busy_processes(busy):
            seconds_of(run, work, **environment)
        seconds.append(json.loads((work / "out/results.json").read_text())["train_seconds"])
    print_row(model, busy, *(f"{each:.1f} ({each / seconds[0]:.2f})" for each in seconds))


if __name__ == "__main__":
    ArgumentParser(description=__doc__).parse_args()
    with TemporaryDirectory() as folder:
        start_up(Path(folder))
        print()
        print_header("Model", "Busy processes", "One thread", "Default", "Spinning, as in PyTorch")
        for name, busy in (("TAMMF", 0), ("TAMMF", 1), ("ITFR", 0)):
            threads(Path(folder), name, busy)
