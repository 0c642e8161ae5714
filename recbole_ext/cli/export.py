"""`recbole-ext export`: a saved model's vectors, for a search index."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="DIR/model")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the two files go")


def handle(arguments: Namespace) -> None:
    from recbole_ext.inference.recommender import load

    load(arguments.model).export(arguments.out)
    print(f"Wrote users.parquet and items.parquet to {arguments.out}. Search them by inner product.")
