"""The top 10 for all of ML-1M's users, and for one, from saved models."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from common import FOLDER, parser_with_data, print_header, print_row, run_model, run_python, stage

# What serving costs does not depend on how well a model is trained.
_BRIEFLY = {"epochs": 1, "eval_step": 0}
_MODELS: dict[str, dict[str, Any]] = {
    "TAMMF": {"list_readout": False},
    "ITFR": {"protocol": "next-item"},
    "AM_LST": {"metrics": ["RMSE"]},
    "BiasedMF": {},
}

if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("--models", nargs="+", choices=_MODELS, default=list(_MODELS))
    options = parser.parse_args()
    print_header(
        "Model",
        "Users",
        "Loading, s",
        "All users, s",
        "Users a second",
        "One user, ms",
        "Someone new, ms",
        "Peak GB",
    )
    with TemporaryDirectory() as folder:
        work = Path(folder)
        stage(options.data, "ml-1m", work)
        pd.read_csv(work / "dataset/ml-1m/ml-1m.inter", sep="\t", nrows=50).iloc[:, 1:].to_csv(
            work / "history.csv", index=False
        )
        for model in options.models:
            run_model(work, 2, model=model, dataset="ml-1m", **_BRIEFLY, **_MODELS[model])
            cost = run_python([str(FOLDER / "serving_timer.py")], work, 2)
            took = json.loads((work / "figures.json").read_text())
            print_row(
                *(model, f"{took['users']:,}", f"{took['loading']:.1f}", f"{took['everyone']:.1f}"),
                *(
                    f"{took['users'] / took['everyone']:,.0f}",
                    f"{1000 * took['one']:.0f}",
                    f"{1000 * took['new']:.0f}",
                ),
                f"{cost.gigabytes:.2f}",
            )
