"""Has LightGBM grow the trees, and turns them into arrays."""

import json
import subprocess
import sys
from logging import getLogger
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from recbole_ext.common.arrays import Arrays

DEPTH = 4


def grow(values: np.ndarray, first_scores: np.ndarray, is_hit: np.ndarray, count: int) -> Arrays | None:
    """`values` is [list, candidate, signal]. None, and a warning, if LightGBM cannot run.

    It has a process of its own, because on macOS its OpenMP and PyTorch's crash when they share one.
    """
    is_real = np.isfinite(first_scores)
    with TemporaryDirectory() as folder:
        rows = {"values": values[is_real], "first_scores": first_scores[is_real], "labels": is_hit[is_real]}
        np.savez(given := Path(folder, "rows.npz"), sizes=is_real.sum(axis=1), **rows)
        script = Path(__file__).with_name("grow_trees.py")
        command = [sys.executable, "-P", script, given, count, DEPTH, torch.get_num_threads()]
        finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
        if finished.returncode:
            cause = " ".join(finished.stderr.strip().splitlines()[-1:])[:300]
            getLogger().warning(
                f"The blend has no trees, because LightGBM could not run ({cause}). On macOS, it needs "
                "`brew install libomp`."
            )
            return None
        return _as_arrays(json.loads(given.with_suffix(".json").read_text()))


def _as_arrays(trees: list[dict[str, Any]]) -> Arrays:
    """Each tree is made full, so that node n has the children 2n + 1 and 2n + 2."""
    forks = 2**DEPTH - 1
    signals, bounds = np.zeros((len(trees), forks), np.int32), np.full((len(trees), forks), np.inf)
    leaves = np.zeros((len(trees), forks + 1), np.float32)

    def place(tree: int, node: dict[str, Any], number: int) -> None:
        if number >= forks:
            leaves[tree, number - forks] = node["leaf_value"]
        elif "leaf_value" in node:
            place(tree, node, 2 * number + 1)
        else:
            signals[tree, number], bounds[tree, number] = node["split_feature"], node["threshold"]
            place(tree, node["left_child"], 2 * number + 1)
            place(tree, node["right_child"], 2 * number + 2)

    for tree, root in enumerate(trees):
        place(tree, root, 0)
    return {"tree_signals": signals, "tree_bounds": bounds, "tree_leaves": leaves}
