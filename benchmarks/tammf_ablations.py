"""What each part of TAMMF contributes: test RMSE with the part off, paired by seed with the whole model."""

from pathlib import Path
from statistics import mean, stdev
from tempfile import TemporaryDirectory
from typing import Any

from common import DATASETS, parser_with_data, print_header, print_row, run_model, stage

VARIANTS: dict[str, dict[str, Any]] = {
    "whole": {},
    "no decay": {"time_decay": False},
    "no replay": {"replay": "none"},
    "factorisation alone": {"tasks": "factorisation"},
    "attention alone": {"tasks": "attention"},
    "past only": {"past_only": True},
}


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--dataset", choices=DATASETS, default="ml-100k")
    parser.add_argument("--protocol", default="rating")
    parser.add_argument("--preset", default="none")
    parser.add_argument("--variants", nargs="+", choices=list(VARIANTS)[1:], default=list(VARIANTS)[1:])
    parser.add_argument("--seeds", nargs="+", type=int, default=[2020, 2021, 2022])
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    common = {key: getattr(options, key) for key in ("dataset", "protocol", "preset", "threads")}

    print_header("Variant", "Test RMSE", "Standard deviation", "Change", "Change by seed")
    with TemporaryDirectory() as folder:
        work = Path(folder)
        stage(options.data, options.dataset, work)
        errors = {}
        for name in ("whole", *options.variants):
            runs = (
                run_model(work, model="TAMMF", seed=seed, **common, **VARIANTS[name])
                for seed in options.seeds
            )
            errors[name] = [results["test"]["rmse"] for results, _ in runs]
            changes = [off - on for off, on in zip(errors[name], errors["whole"], strict=True)]
            spread = f"{stdev(errors[name]):.4f}" if len(changes) > 1 else ""
            by_seed = ", ".join(f"{change:+.4f}" for change in changes)
            print_row(name, f"{mean(errors[name]):.4f}", spread, f"{mean(changes):+.4f}", by_seed)


if __name__ == "__main__":
    main()
