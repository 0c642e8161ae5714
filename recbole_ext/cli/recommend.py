"""`recbole-ext recommend`: ask a saved model for lists."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from recbole_ext.cli import filters, rules, tables
from recbole_ext.cli.convert import add_flags, options_in
from recbole_ext.data.sources.options import LATER_OPTIONS


def configure(parser: ArgumentParser) -> None:
    whom = parser.add_mutually_exclusive_group(required=True)
    whom.add_argument("--user", action="append", help="a user's id; may be given several times")
    whom.add_argument("--all_users", action="store_true")
    whom.add_argument("--history", type=Path, metavar="FILE", help="a table of a newcomer's events")
    parser.add_argument(
        "--recent",
        type=Path,
        metavar="FILE",
        help="a table of events to add to the users' histories, for this list",
    )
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
    rules.add_rules(parser)
    tables.add_out(parser)
    reading = parser.add_argument_group("how --history and --recent are read, as in convert")
    add_flags(
        reading,
        (key for key in LATER_OPTIONS if key != "encoding" and not key.startswith(("items", "users"))),
    )
    parser.add_argument("model", type=Path, metavar="DIR/model")


def handle(arguments: Namespace) -> None:
    from recbole_ext.inference.given_files import of_values, open_events
    from recbole_ext.inference.recommender import load

    tables.check_out(arguments.out)
    keywords: dict[str, Any] = {
        "items": filters.ids_in(arguments.items, arguments.encoding),
        "exclude": filters.ids_in(arguments.exclude, arguments.encoding),
        "where": filters.conditions_in(arguments.where),
        "exclude_seen": arguments.exclude_seen and arguments.exclude_seen == "true",
        **rules.rules_in(arguments),
    }
    options = options_in(arguments)
    model = load(arguments.model)
    data = model.engine.data
    for name, intake in (("history", data.newcomers.intake), ("recent", data.intake)):
        if path := getattr(arguments, name):
            keywords[name] = open_events(path, options, intake.domain.config, ["item_id"])
            keywords["history_options"] = of_values(options)
    lists = model.recommend(
        arguments.user, arguments.k, by=arguments.by, unknown=arguments.unknown, **keywords
    )
    tables.give(lists, arguments.out)
