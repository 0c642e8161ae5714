"""Applies a converted table's returns to the purchases that it has written."""

import csv
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from recbole_ext.data.converted import DECLINED, EVENT, WEIGHT
from recbole_ext.data.sources.returns import COLUMNS, amounts_left, are_returns
from recbole_ext.data.sources.values import spelt

_NAMES = dict(zip(["user_id", "item_id", "timestamp", WEIGHT, EVENT], COLUMNS, strict=True))
_ROWS_AT_ONCE = 200_000


def cancel_returned(path: Path, fields: list[str]) -> tuple[int, int]:
    """How many purchases are returned whole, and so join the rows that say no, and how many in part."""
    aside = path.with_suffix(DECLINED)
    returns = pd.concat(rows[are_returns(rows)] for rows in _read(aside, fields))
    if returns.empty:
        return 0, 0
    users, items = set(returns["user"]), set(returns["item"])
    events = pd.concat(
        rows[rows["user"].isin(users) & rows["item"].isin(items)] for rows in _read(path, fields)
    )
    left, kept = amounts_left(events, returns).to_dict(), path.with_suffix(".kept")
    with (
        path.open(encoding="utf-8", newline="\n") as lines,
        kept.open("w", encoding="utf-8", newline="\n") as positives,
        aside.open("a", encoding="utf-8", newline="\n") as others,
    ):
        for number, line in enumerate(lines, -1):
            if amount := left.get(number):
                cells = dict(zip(fields, line[:-1].split("\t"), strict=True))
                line = "\t".join((cells | {WEIGHT: spelt(amount)}).values()) + "\n"
            (others if amount == 0 else positives).write(line)
    kept.replace(path)
    whole = sum(amount == 0 for amount in left.values())
    return whole, len(left) - whole


def _read(path: Path, fields: list[str]) -> Iterator[pd.DataFrame]:
    layout = {"sep": "\t", "header": 0, "names": fields, "quoting": csv.QUOTE_NONE, "lineterminator": "\n"}
    wanted = [field for field in fields if field in _NAMES]
    parts = pd.read_csv(
        path, usecols=wanted, dtype=object, na_filter=False, chunksize=_ROWS_AT_ONCE, **layout
    )
    for part in parts:
        rows = part.rename(columns=_NAMES).reindex(columns=COLUMNS)
        yield rows.assign(**{name: pd.to_numeric(rows[name], errors="coerce") for name in ("time", "amount")})
