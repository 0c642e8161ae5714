"""How soon ITFR reaches the best validation NDCG@10 of the ITFR of release 0.2.0."""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.common import parser_with_data, print_header, print_row, stage
from benchmarks.pipeline import progress
from recbole_ext.models.itfr.model import ITFR
from recbole_ext.models.properties import legacy_defaults

# That release had these settings for the data sets.
DATASETS: dict[str, dict[str, Any]] = {
    "ml-100k": {},
    "amazon-beauty": {"n_layers": 1, "learning_rate": 0.004},
}
PATIENCE = 5


def race(dataset: str) -> None:
    curve: list[tuple[float, float]] = []
    for point in progress(dataset, model="ITFR", **legacy_defaults(ITFR), **DATASETS[dataset]):
        curve.append(point)
        if (best := max(curve, key=lambda point: point[1])) in curve[:-PATIENCE]:
            break
    print_row(dataset, "0.2.0, its best", f"{best[1]:.4f}", 1 + curve.index(best), f"{best[0]:.0f}", "1.0")
    for epochs, (seconds, score) in enumerate(progress(dataset, model="ITFR"), 1):
        if score >= best[1] or seconds > best[0]:
            sooner = f"{best[0] / seconds:.1f}" if score >= best[1] else "not sooner"
            print_row(dataset, "the default", f"{score:.4f}", epochs, f"{seconds:.0f}", sooner)
            return


if __name__ == "__main__":
    data = parser_with_data(__doc__).parse_args().data.absolute()
    print_header("Data", "ITFR", "Valid NDCG@10", "Epochs", "Seconds", "Times sooner")
    with TemporaryDirectory() as work, chdir(work):
        for name in DATASETS:
            stage(data, name, Path())
            race(name)
