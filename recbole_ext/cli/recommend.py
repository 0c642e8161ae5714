"""`recbole-ext recommend`: ask a saved model for lists."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from recbole_ext.cli import filters, tables
from recbole_ext.cli.arguments import refuse_extras


def configure(parser: ArgumentParser) -> None:
    whom = parser.add_mutually_exclusive_group(required=True)
    whom.add_argument("--user", action="append", help="a user's id; may be given several times")
    whom.add_argument("--all_users", action="store_true")
    whom.add_argument("--history", type=Path, metavar="FILE", help="a table of a newcomer's events")
    parser.add_argument("--k", type=int, default=10, help="items for each user; default: 10")
    parser.add_argument(
        "--by", default="relevance", help="what orders the list: relevance, the default, or rating"
    )
    parser.add_argument("--items", action="append", metavar="IDS", help=f"the only items: ids {filters.IDS}")
    filters.add_filters(parser)
    parser.add_argument(
        "--exclude_seen",
        nargs="?",
        const="true",
        type=str.lower,
        choices=("true", "false"),
        help="whether a user's own items are left out; default: as in the run",
    )
    parser.add_argument("--unknown", default="error", help="for an unknown user: error, skip or popular")
    tables.add_out(parser)
    parser.set_defaults(handle=recommend)
    parser.add_argument("model", type=Path, metavar="DIR/model")


def recommend(arguments: Namespace, extras: list[str]) -> None:
    from recbole_ext.inference.recommender import load

    refuse_extras(arguments, extras)
    tables.check_out(arguments.out)
    wish: dict[str, Any] = {
        "history": tables.read_table(arguments.history, arguments.encoding),
        "items": filters.ids_in(arguments.items, arguments.encoding),
        "exclude": filters.ids_in(arguments.exclude, arguments.encoding),
        "where": filters.conditions_in(arguments.where),
        "exclude_seen": arguments.exclude_seen and arguments.exclude_seen == "true",
    }
    model = load(arguments.model)
    lists = model.recommend(arguments.user, arguments.k, by=arguments.by, unknown=arguments.unknown, **wish)
    tables.give(lists, arguments.out)
