"""A script that grows LambdaRank trees. It must import neither PyTorch nor this package."""

import json
import sys
from pathlib import Path

import numpy as np


def main(path: Path, count: int, depth: int, threads: int) -> None:
    import lightgbm

    rows = np.load(path)
    data = lightgbm.Dataset(
        rows["values"], rows["labels"], group=rows["sizes"], init_score=rows["first_scores"]
    )
    settings = {
        "objective": "lambdarank",
        "lambdarank_truncation_level": 20,
        "learning_rate": 0.05,
        "max_depth": depth,
        "num_leaves": 2**depth,
        "min_data_in_leaf": 100,
        "lambda_l2": 10.0,
        "feature_fraction": 0.5,
        "max_bin": 63,
        "use_missing": False,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": threads,
        "verbosity": -1,
    }
    trees = lightgbm.train(settings, data, count).dump_model()["tree_info"]
    path.with_suffix(".json").write_text(json.dumps([tree["tree_structure"] for tree in trees]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
