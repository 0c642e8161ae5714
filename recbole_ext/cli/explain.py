"""`recbole-ext explain`: ask a saved model for its reasons."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from recbole_ext.common.errors import SettingError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="DIR/model")
    parser.add_argument("--user", required=True)
    parser.add_argument("--item", help="default: the user's first recommendation")
    parser.add_argument("--out", type=Path, metavar="FILE", help="also write .html, .json, .csv or .tex")


def handle(arguments: Namespace) -> None:
    from recbole_ext.inference.recommender import load

    model = load(arguments.model)
    items = [arguments.item] if arguments.item else model.recommend(arguments.user, 1)["item_id"].tolist()
    if not items:
        raise SettingError("The user has seen every item. Name one with --item.")
    explanation = model.explain(arguments.user, items[0])
    if arguments.out:
        explanation.save(arguments.out)
    print(explanation)
