"""`recbole-ext update`: add events and items to a saved model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from recbole_ext.cli.arguments import refuse_extras
from recbole_ext.cli.tables import read_table
from recbole_ext.sources.user_tables import read_interactions, read_users


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="DIR/model")
    parser.add_argument("--events", type=Path, metavar="FILE", help="a table of new events")
    parser.add_argument("--items", type=Path, metavar="FILE", help="a table of new or changed items")
    parser.add_argument("--users", type=Path, metavar="FILE", help="a table of new users' fields")
    parser.add_argument("--encoding", help="of the tables, if it is not UTF-8")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the new model's folder, which may be the old one's",
    )
    parser.set_defaults(handle=update)


def update(arguments: Namespace, extras: list[str]) -> None:
    from recbole_ext.inference.recommender import load

    refuse_extras(arguments, extras)
    events = read_table(arguments.events, arguments.encoding, read_interactions)
    items = read_table(arguments.items, arguments.encoding)
    users = read_table(arguments.users, arguments.encoding, read_users)
    model = load(arguments.model)
    fresh = model.update(events, items, users)
    fresh.save(arguments.out)
    added = len(fresh.users) - len(model.users), len(fresh.items) - len(model.items)
    print(f"Wrote {repr(fresh).strip('<>')}, to {arguments.out}")
    print("New users: {:,}. New items: {:,}.".format(*added))
