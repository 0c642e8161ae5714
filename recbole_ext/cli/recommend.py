"""`recbole-ext recommend`: ask a saved model for lists."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import pandas as pd

from recbole_ext.cli.arguments import refuse_extras
from recbole_ext.errors import SettingError
from recbole_ext.files import replacing, write_text
from recbole_ext.json_values import jsonable
from recbole_ext.pages.tables import as_csv, as_text, inert
from recbole_ext.sources.options import FileOptions
from recbole_ext.sources.table import BadRows
from recbole_ext.sources.user_tables import read_items


def configure(parser: ArgumentParser) -> None:
    whom = parser.add_mutually_exclusive_group(required=True)
    whom.add_argument("--user", action="append", help="a user's id; may be given several times")
    whom.add_argument("--all_users", action="store_true")
    whom.add_argument("--history", type=Path, metavar="FILE", help="a table of a newcomer's events")
    parser.add_argument("--k", type=int, default=10, help="items for each user; default: 10")
    parser.add_argument(
        "--by", default="relevance", help="what orders the list: relevance, the default, or rating"
    )
    parser.add_argument("--encoding", help="of the history, if it is not UTF-8")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="write the list, as .csv, .parquet or .jsonl"
    )
    parser.set_defaults(handle=recommend)
    parser.add_argument("model", type=Path, metavar="DIR/model")


def recommend(arguments: Namespace, extras: list[str]) -> None:
    from recbole_ext.inference.recommender import load

    refuse_extras(arguments, extras)
    if arguments.out and arguments.out.suffix.lower() not in (".csv", ".parquet", ".jsonl"):
        raise SettingError(f"--out is {arguments.out}, but its name must end in .csv, .parquet or .jsonl.")
    history = _read_history(arguments.history.expanduser(), arguments.encoding) if arguments.history else None
    table = load(arguments.model).recommend(arguments.user, arguments.k, history=history, by=arguments.by)
    if arguments.out:
        _write(table, arguments.out.expanduser())
        print(f"Wrote {len(table):,} rows to {arguments.out}")
    else:
        print(as_text(table.dropna(axis="columns", how="all")) if len(table) else "No unseen item is left.")


def _write(table: pd.DataFrame, path: Path) -> None:
    if path.suffix.lower() == ".parquet":
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            table.to_parquet(draft, index=False)
    elif path.suffix.lower() == ".jsonl":
        # pandas would round the scores.
        write_text(path, "".join(f"{json.dumps(jsonable(row))}\n" for row in table.to_dict("records")))
    else:
        write_text(path, as_csv(table))
        ids = pd.concat([table["user_id"], table["item_id"]]).drop_duplicates()
        if changed := [each for each in ids if inert(each) != each]:
            print(
                f"warning: In {path}, an apostrophe was put before ids that a spreadsheet would take for "
                f"formulas, such as {changed[0]!r} ({len(changed):,} in all). For exact ids, end --out in "
                ".parquet or .jsonl.",
                file=sys.stderr,
            )


def _read_history(path: Path, encoding: str | None) -> pd.DataFrame:
    table = read_items(path, FileOptions.read({"encoding": encoding}))
    bad = BadRows(table, None)
    rows = dict(table.rows(table.columns, bad.add))
    if bad.count:
        raise SettingError(f"Correct these rows of {path}:{bad.listing()}")
    return pd.DataFrame(
        list(rows.values()), [str(place).removeprefix("row ") for place in rows], table.columns, object
    )
