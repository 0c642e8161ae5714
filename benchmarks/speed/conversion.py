"""The cost of converting a large CSV file, and of loading and splitting ML-1M."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import made_up
from benchmarks.common import parser_with_data, print_header, print_row, run_python, stage

_CONVERT = """
import sys, time, pathlib
from recbole_ext.cli import main
start = time.perf_counter()
assert main() == 0
pathlib.Path("seconds").write_text(str(time.perf_counter() - start))
"""


def conversion(work: Path) -> None:
    print_header("Rows", "Seconds, whole command", "Seconds converting", "Against the first", "Peak GB")
    seconds = []
    for rows in (1_000_000, 10_000_000):
        made_up.write(work / "ratings.csv", made_up.ratings(rows, rows // 100, rows // 100))
        cost = run_python(["-c", _CONVERT, "convert", "table", "ratings.csv", f"--name={rows}"], work, 1)
        seconds.append(float((work / "seconds").read_text()))
        ratio = seconds[-1] / seconds[0]
        print_row(
            f"{rows:,}", f"{cost.seconds:.1f}", f"{seconds[-1]:.1f}", f"{ratio:.1f}", f"{cost.gigabytes:.2f}"
        )


def loading(work: Path) -> None:
    print_header("Model", "Protocol", "Seconds", "Times faster", "Peak GB")
    seconds = []
    for model, protocol in (("SASRec", "none"), ("ITFR", "none"), ("ITFR", "next-item")):
        cost = run_python(["-m", "benchmarks.speed.load_timer", model, "50", protocol], work, 2)
        seconds.append(float((work / "seconds").read_text()))
        print_row(
            model, protocol, f"{seconds[-1]:.1f}", f"{seconds[0] / seconds[-1]:.1f}", f"{cost.gigabytes:.2f}"
        )


if __name__ == "__main__":
    data = parser_with_data(__doc__).parse_args().data
    with TemporaryDirectory() as folder:
        conversion(Path(folder))
        print()
        stage(data, "ml-1m", Path(folder))
        loading(Path(folder))
