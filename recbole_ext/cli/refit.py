"""`recbole-ext refit`: train a run's model again, on every row."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="DIR", help="a run's --results_dir, or a saved model")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the new model goes")
    parser.add_argument("--warm_start", action="store_true", help="begin with the run's weights")
    parser.add_argument(
        "--epochs", type=int, help="default: those that validation chose, or with --warm_start a quarter"
    )
    parser.add_argument("--data_path", type=Path, metavar="DIR", help="default: where the run had its data")
    parser.add_argument(
        "--force",
        action="store_true",
        help="replace the model in --out, though the data lack most of its events",
    )


def handle(arguments: Namespace) -> None:
    from recbole_ext.experiments.refitting import refit

    options = {key: getattr(arguments, key) for key in ("warm_start", "epochs", "data_path", "force")}
    model = refit(arguments.run, arguments.out, **options)
    print(f"Wrote {repr(model).strip('<>')}, to {arguments.out / 'model'}")
