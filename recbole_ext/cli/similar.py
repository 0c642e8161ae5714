"""`recbole-ext similar`: ask a saved model for the items most like an item."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from recbole_ext.cli import filters, tables


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="DIR/model")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--item", action="append", help="an item's id; may be given several times")
    which.add_argument("--items", action="append", metavar="IDS", help=f"ids {filters.IDS}")
    which.add_argument("--all_items", action="store_true")
    parser.add_argument("--k", type=int, default=10, help="items for each; default: 10")
    filters.add_filters(parser)
    parser.add_argument("--unknown", default="error", help="for an unknown item: error or skip")
    tables.add_out(parser)


def handle(arguments: Namespace) -> None:
    from recbole_ext.inference.recommender import load

    tables.check_out(arguments.out)
    items = arguments.item or filters.ids_in(arguments.items, arguments.encoding)
    exclude = filters.ids_in(arguments.exclude, arguments.encoding)
    where = filters.conditions_in(arguments.where)
    model = load(arguments.model)
    items = model.items if arguments.all_items else items
    lists = model.similar_items(items, arguments.k, exclude=exclude, where=where, unknown=arguments.unknown)
    tables.give(lists, arguments.out)
