"""Accuracy, time and memory of the rating models beside myFM and Surprise, on one split."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from common import (
    DATASETS,
    FOLDER,
    Cost,
    parser_with_data,
    print_header,
    print_row,
    run_model,
    run_python,
    stage,
)
from peers import PEERS

from recbole_ext.data.fingerprint import split_fingerprint

from recbole.config import Config
from recbole.data import create_dataset

MODELS = ("Bias", "PMF", "BiasedMF", "TAMMF")
COLUMNS = {"user_id": "user", "item_id": "item", "rating": "rating", "timestamp": "time"}


def export_split(dataset: str, protocol: str, work: Path) -> str:
    """Write the protocol's three parts for the peers, and return their fingerprint."""
    settings = {"protocol": protocol, "data_path": str(work / "dataset")}
    parts = create_dataset(Config("Bias", dataset, config_dict=settings)).build()
    for name, part in zip(("train", "valid", "test"), parts, strict=True):
        rows = {
            column: part.inter_feat[field].numpy()
            for field, column in COLUMNS.items()
            if field in part.inter_feat
        }
        pd.DataFrame(rows).to_csv(work / f"{name}.csv", index=False)
    return split_fingerprint(parts)


def compare(data: Path, dataset: str, protocol: str, threads: int, work: Path) -> None:
    stage(data, dataset, work)
    fingerprint = export_split(dataset, protocol, work)
    print(f"\n{dataset}, {protocol}, split {fingerprint}, threads: {threads}\n")
    print_header("Model", "Valid RMSE", "Test RMSE", "Test MAE", "Seconds", "Against myFM", "Peak GB")
    costs: dict[str, Cost] = {}

    def report(name: str, scores: dict[str, Any]) -> None:
        seconds, gigabytes = costs[name]
        errors = (
            f"{scores[part][metric]:.4f}"
            for part, metric in (("valid", "rmse"), ("test", "rmse"), ("test", "mae"))
        )
        print_row(
            name, *errors, f"{seconds:.0f}", f"{seconds / costs['myFM'].seconds:.2f}", f"{gigabytes:.2f}"
        )

    for peer in PEERS:
        costs[peer] = run_python([str(FOLDER / "peers.py"), peer], work, threads)
        report(peer, json.loads((work / "peer.json").read_text()))
    for model in MODELS:
        # The peers do not rank, so neither do these.
        settings = {"model": model, "dataset": dataset, "protocol": protocol, "metrics": ["RMSE", "MAE"]}
        results, costs[model] = run_model(work, threads, **settings)
        if results["split_fingerprint"] != fingerprint:
            sys.exit(f"{model} was given another split than the peers.")
        report(model, results)


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=DATASETS)
    parser.add_argument("--protocol", default="rating")
    parser.add_argument("--threads", type=int, default=1, help="the peers use one, whatever this is")
    options = parser.parse_args()
    del sys.argv[1:]  # RecBole's Config would read them.
    for dataset in options.datasets:
        with TemporaryDirectory() as work:
            compare(options.data, dataset, options.protocol, options.threads, Path(work))


if __name__ == "__main__":
    main()
