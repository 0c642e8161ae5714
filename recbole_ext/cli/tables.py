"""The tables that the commands of saved models read and write."""

import json
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from recbole_ext.errors import SettingError
from recbole_ext.files import replacing, write_text
from recbole_ext.json_values import jsonable
from recbole_ext.pages.tables import as_csv, as_text, inert
from recbole_ext.sources.options import FileOptions
from recbole_ext.sources.table import BadRows, Table
from recbole_ext.sources.user_tables import read_items


def add_out(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="write the list, as .csv, .parquet or .jsonl"
    )


def check_out(path: Path | None) -> None:
    if path and path.suffix.lower() not in (".csv", ".parquet", ".jsonl"):
        raise SettingError(f"--out is {path}, but its name must end in .csv, .parquet or .jsonl.")


def give(table: pd.DataFrame, path: Path | None) -> None:
    if path:
        _write(table, path.expanduser())
        print(f"Wrote {len(table):,} rows to {path}")
    else:
        print(as_text(table.dropna(axis="columns", how="all")) if len(table) else "No item is left to list.")


def _write(table: pd.DataFrame, path: Path) -> None:
    if path.suffix.lower() == ".parquet":
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            table.to_parquet(draft, index=False)
    elif path.suffix.lower() == ".jsonl":
        # pandas would round the scores.
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        write_text(path, "".join(f"{json.dumps(jsonable(row))}\n" for row in rows))
    else:
        write_text(path, as_csv(table))
        ids = pd.concat([table.iloc[:, 0], table["item_id"]]).dropna().drop_duplicates()
        if changed := [each for each in ids if inert(each) != each]:
            print(
                f"warning: In {path}, an apostrophe was put before ids that a spreadsheet would take for "
                f"formulas, such as {changed[0]!r} ({len(changed):,} in all). For exact ids, end --out in "
                ".parquet or .jsonl.",
                file=sys.stderr,
            )


def read_table(
    path: Path | None, encoding: str | None, read: Callable[[Path, FileOptions], Table] = read_items
) -> pd.DataFrame | None:
    return (
        None if path is None else as_frame(read(path.expanduser(), FileOptions.read({"encoding": encoding})))
    )


def as_frame(table: Table) -> pd.DataFrame:
    bad = BadRows(table, None)
    rows = dict(table.rows(table.columns, bad.add))
    if bad.count:
        raise SettingError(f"Correct these rows of {table.name}:{bad.listing()}")
    return pd.DataFrame(
        list(rows.values()), [str(place).removeprefix("row ") for place in rows], table.columns, object
    )
