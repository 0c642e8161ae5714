"""The tables that the commands of saved models read and write."""

import json
import sys
from argparse import ArgumentParser
from pathlib import Path

import pandas as pd

from recbole_ext.common.errors import SettingError
from recbole_ext.common.files import replacing, write_text
from recbole_ext.common.json_values import jsonable
from recbole_ext.data.sources.options import FileOptions
from recbole_ext.data.sources.table import BadRows
from recbole_ext.data.sources.user_tables import read_attributes
from recbole_ext.pages.tables import as_csv, as_text, inert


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


def read_table(path: Path, encoding: str | None) -> pd.DataFrame:
    table = read_attributes(path.expanduser(), FileOptions.read({"encoding": encoding}))
    bad = BadRows(table, None)
    rows = [cells for _, cells in table.rows(table.columns, bad.add)]
    if bad.count:
        raise SettingError(f"Correct these rows of {table.name}:{bad.listing()}")
    return pd.DataFrame(rows, columns=table.columns, dtype=object)
