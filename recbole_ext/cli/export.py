"""`recbole-ext export`: a saved model's vectors, for a search index."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from recbole_ext.cli.arguments import refuse_extras


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="DIR/model")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the two files go")
    parser.set_defaults(handle=export)


def export(arguments: Namespace, extras: list[str]) -> None:
    from recbole_ext.inference.recommender import load

    refuse_extras(arguments, extras)
    load(arguments.model).export(arguments.out)
    print(f"Wrote users.parquet and items.parquet to {arguments.out}. Search them by inner product.")
