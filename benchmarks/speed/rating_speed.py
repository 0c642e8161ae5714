"""Time and memory of whole runs of the rating models, beside myFM and Surprise."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.accuracy.peers import PEERS
from benchmarks.common import parser_with_data, print_header, print_row, run_model, run_python, stage
from benchmarks.pipeline import export_split

if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("--datasets", nargs="+", default=["ml-100k", "ml-1m", "filmtrust"])
    options = parser.parse_args()
    print_header("Data", "Model", "Seconds", "Against myFM", "Peak GB")
    for dataset in options.datasets:
        with TemporaryDirectory() as folder:
            work = Path(folder)
            settings: dict[str, Any] = {"dataset": dataset, "protocol": "rating"}
            stage(options.data, dataset, work)
            export_split(settings, work)
            costs = {peer: run_python(["-m", "benchmarks.accuracy.peers", peer], work, 1) for peer in PEERS}
            for model in ("Bias", "PMF", "BiasedMF"):
                costs[model] = run_model(work, 1, model=model, **settings)[1]
            # The peers predict only ratings.
            costs["TAMMF"] = run_model(work, 1, model="TAMMF", list_readout=False, **settings)[1]
        for name, (seconds, gigabytes) in costs.items():
            print_row(
                dataset, name, f"{seconds:.0f}", f"{seconds / costs['myFM'].seconds:.2f}", f"{gigabytes:.2f}"
            )
