"""NMACDR, its ablations and its baselines under cold-user, also for users with few source ratings."""

import resource
import sys
from argparse import Namespace
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import torch
from common import parser_with_data, print_header, print_row, stage
from pipeline import prepare

from recbole_ext.data.fingerprint import split_fingerprint

PAIRS = {
    "book-music": ("douban-book", "douban-music"),
    "music-book": ("douban-music", "douban-book"),
    "baby-toys": ("amazon-baby", "amazon-toys"),
}
# The others are compared with the first.
ROWS: dict[str, dict[str, Any]] = {
    "BiasTransfer": {"model": "BiasTransfer"},
    "NMACDR": {"model": "NMACDR"},
    "NMACDR-no-neighbours": {"model": "NMACDR", "n_neighbours": 0},
    "NMACDR-no-attention": {"model": "NMACDR", "encoder": "mean"},
    "PTUPCDR": {"model": "PTUPCDR"},
    "EMCDR": {"model": "EMCDR"},
    "CMF": {"model": "CMF"},
    "Bias": {"model": "Bias"},
    "NMACDR-paper": {"model": "NMACDR", "preset": "paper"},
    "PTUPCDR-paper": {"model": "PTUPCDR", "preset": "paper"},
}
FEW_RATINGS = 5


def measure(settings: dict[str, Any], lambdas: dict[str, Any]) -> dict[str, Any]:
    """Models with the same factorisations share `lambdas`, which the first of them chooses."""
    maps_vectors = settings["model"] in ("NMACDR", "PTUPCDR", "EMCDR")
    trainer, train, valid, test = prepare(
        protocol="cold-user", **settings, **(lambdas if maps_vectors else {})
    )
    _, validated = trainer.fit(train, valid, verbose=False, saved=False)
    model, part = trainer.model.eval(), test.dataset
    if maps_vectors:
        lambdas.update(
            source_lambdas=model.source.lambdas.tolist(), target_lambdas=model.target.lambdas.tolist()
        )
    with torch.no_grad():
        errors = part.scale.clip(model.predict(part[:].to(model.device)).cpu()) - part[:]["rating"]
    of_few = errors[part.source_users.bincount(minlength=part.user_num)[part[:]["user_id"]] <= FEW_RATINGS]
    return {
        "split": split_fingerprint([loader.dataset for loader in (train, valid, test)]),
        "valid": validated["rmse"],
        "rmse": errors.square().mean().sqrt().item(),
        "mae": errors.abs().mean().item(),
        "few rmse": of_few.square().mean().sqrt().item(),
        "few mae": of_few.abs().mean().item(),
        "few rows": len(of_few),
    }


def compare(source: str, target: str, options: Namespace) -> None:
    print(f"\n{source} to {target}, share {options.share}, seeds {options.seeds}\n")
    against = f"against {options.models[0]}"
    few = [f"{score}, few ratings" for score in ("RMSE", "MAE")]
    print_header("Model", "Valid RMSE", "RMSE", against, "MAE", against, *few)
    lambdas: dict[tuple[int, str | None], dict[str, Any]] = {}
    first = None
    for row in options.models:
        settings = {"dataset": target, "source_dataset": source, "held_out_share": options.share, **ROWS[row]}
        runs = pd.DataFrame(
            measure({**settings, "seed": seed}, lambdas.setdefault((seed, settings.get("preset")), {}))
            for seed in options.seeds
        )
        first = runs if first is None else first
        if not runs["split"].equals(first["split"]):
            sys.exit("The models were given different splits.")
        cells = [f"{runs['valid'].mean():.4f}"]
        for score in ("rmse", "mae"):
            change = 100 * (runs[score] / first[score] - 1)
            cells += [
                f"{runs[score].mean():.4f}",
                "" if runs is first else f"{change.mean():+.2f}% ± {change.std():.2f}",
            ]
        print_row(row, *cells, f"{runs['few rmse'].mean():.4f}", f"{runs['few mae'].mean():.4f}")
    print(f"\nTest rows of users with at most {FEW_RATINGS} source ratings: {runs['few rows'].mean():.0f}")


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--pairs", nargs="+", choices=PAIRS, default=list(PAIRS))
    parser.add_argument("--models", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(2020, 2025)))
    parser.add_argument("--share", type=float, default=0.2, help="of the shared users, for testing")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    for source, target in map(PAIRS.__getitem__, options.pairs):
        with TemporaryDirectory() as work:
            for dataset in (source, target):
                stage(options.data, dataset, Path(work))
            with chdir(work):
                compare(source, target, options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"\nPeak of all runs: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
