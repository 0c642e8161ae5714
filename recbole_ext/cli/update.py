"""`recbole-ext update`: add events and items to a saved model."""

from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pandas as pd

from recbole_ext.cli.arguments import refuse_extras
from recbole_ext.cli.tables import as_frame, read_table
from recbole_ext.errors import DataError
from recbole_ext.sources.columns import OPTION_OF, column_key, missing_column, pick, wanted_names
from recbole_ext.sources.options import FileOptions
from recbole_ext.sources.table import BadValue
from recbole_ext.sources.times import Times, with_time_of_day
from recbole_ext.sources.user_tables import read_interactions, read_users
from recbole_ext.time_units import LATEST

_OF_COLUMNS = ("user_column", "item_column", "rating_column", "time_column", "review_column")
_OF_TIMES = ("time_unit", "date_order", "time_format")
_AS_IN_CONVERT = (*_OF_COLUMNS, *_OF_TIMES, "encoding", "separator", "sheet", "columns")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="DIR/model")
    parser.add_argument("--events", type=Path, metavar="FILE", help="a table of new events")
    parser.add_argument("--items", type=Path, metavar="FILE", help="a table of new or changed items")
    parser.add_argument("--users", type=Path, metavar="FILE", help="a table of new users' fields")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the new model's folder, which may be the old one's",
    )
    for key in _AS_IN_CONVERT:
        parser.add_argument(f"--{key}", metavar="X", help=FileOptions.model_fields[key].description)
    parser.set_defaults(handle=update)


def update(arguments: Namespace, extras: list[str]) -> None:
    from recbole_ext.inference.recommender import load

    refuse_extras(arguments, extras)
    options = FileOptions.read({key: getattr(arguments, key) for key in _AS_IN_CONVERT})
    events = _read_events(arguments.events.expanduser(), options) if arguments.events else None
    items = read_table(arguments.items, options.encoding)
    users = read_table(arguments.users, options.encoding, read_users)
    model = load(arguments.model)
    fresh = model.update(events, items, users)
    fresh.save(arguments.out)
    before, after = ((len(each._data.events), len(each.users), len(each.items)) for each in (model, fresh))
    added = [now - then for now, then in zip(after, before, strict=True)]
    print(f"Wrote {repr(fresh).strip('<>')}, to {arguments.out}")
    given = 0 if events is None else len(events)
    print(f"New events: {added[0]:,} of {given:,}. New users: {added[1]:,}. New items: {added[2]:,}.")


def _read_events(path: Path, options: FileOptions) -> pd.DataFrame:
    """With the usual names for the columns that the options name, and times that need no option."""
    table, names = read_interactions(path, options), {}
    for field, option in OPTION_OF.items():
        if given := getattr(options, option):
            if (column := pick(table, [column_key(given)], option)) is None:
                raise missing_column(table, option, given)
            names[column] = field
    clock = pick(table, wanted_names("timestamp", options.time_column), "time_column")
    if clock and column_key(clock).endswith("date"):
        table = with_time_of_day(table, clock)
    frame = as_frame(table)
    if clock:
        numbers = pd.to_numeric(frame[clock], errors="coerce")
        # Other numbers are in the unit of the training data, which the model knows.
        if any(getattr(options, key) for key in _OF_TIMES) or not (numbers < LATEST).all():
            times = Times(f"The column {clock!r} of {table.name}", partial(iter, frame[clock]), options)
            frame[clock] = [_spelt(times, row, cell) for row, cell in frame[clock].items()]
    return frame.drop(
        columns=[field for field in names.values() if field in frame and field not in names]
    ).rename(columns=names)


def _spelt(times: Times, row: object, cell: object) -> str:
    try:
        return datetime.fromtimestamp(times.seconds(cell), UTC).isoformat(timespec="microseconds")
    except BadValue as problem:
        raise DataError(f"In row {row} of the events, the time {problem}.") from None
