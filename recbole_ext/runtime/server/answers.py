"""The work behind each route, and how large it is."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from recbole_ext.common.errors import SettingError
from recbole_ext.data.ids import listed_ids
from recbole_ext.data.sources.columns import column_key, wanted_names
from recbole_ext.inference.recommender import Recommender
from recbole_ext.runtime.server import bodies, limits
from recbole_ext.runtime.server.request_warnings import collected_warnings

# `json.dumps` lets no other thread run, so it gets a few rows at a time.
_ROWS_AT_ONCE = 500


class Job(NamedTuple):
    """`size` is 1 for the largest job that counts as small. `work` gives the reply's rows, in parts."""

    size: float
    work: Callable[[Recommender], Iterable[bodies.Rows]]

    def reply(self, model: Recommender) -> bytes:
        with collected_warnings() as warnings:
            rows = b", ".join(json.dumps(part)[1:-1].encode() for part in self.work(model))
        rest = f', "warnings": {json.dumps(warnings)}' if warnings else ""
        return b'{"rows": [%b]%b}' % (rows, rest.encode())


def recommend(body: bodies.Recommend, current: Recommender) -> Job:
    """The best items for each of `users`, or for the newcomers in `history`."""
    if body.history is not None:
        owners = _owners_in(body.history, body.history_options or {}, current)
    else:
        owners = current.users if body.users is None else listed_ids(body.users)

    def work(model: Recommender) -> Iterator[bodies.Rows]:
        arguments = {name: value for name, value in body if value is not None}
        if body.history:
            arguments["history"] = _frame(body.history)
        return _parts(model.recommend(**arguments))

    return Job(max(_size_of_lists(owners, body), len(body.history or ()) / limits.SMALL_ROWS), work)


def similar(body: bodies.Similar, current: Recommender) -> Job:
    """The items most like each of `items`."""
    size = _size_of_lists(listed_ids(body.items), body)
    return Job(size, lambda model: _parts(model.similar_items(**dict(body))))


def predict(body: bodies.Predict, current: Recommender) -> Job:
    """Each row of `frame`, with its `prediction`."""

    def work(model: Recommender) -> Iterator[bodies.Rows]:
        if body.frame:
            predictions = _cells(model.predict(_frame(body.frame)))
            yield [row | {"prediction": each} for row, each in zip(body.frame, predictions, strict=True)]

    return Job(len(body.frame) / limits.SMALL_ROWS, work)


def _owners_in(history: bodies.Rows, options: dict[str, Any], model: Recommender) -> list[Any]:
    """The distinct cells of the column that may name the most users."""
    data = model._data
    named = [
        data.uid_field,
        *(each.get("user_column") for each in (options, data.config["conversion"] or {})),
    ]
    names = {*wanted_names("user_id", None), *map(column_key, filter(None, named))}
    columns = [key for key in {key for row in history for key in row} if column_key(key) in names]
    return max((list({row.get(column) for row in history}) for column in columns), key=len, default=[None])


def _frame(rows: bodies.Rows) -> pd.DataFrame:
    """As objects, or one missing id would turn the others into floats."""
    return pd.DataFrame(rows, dtype=object)


def _size_of_lists(owners: list[Any], body: bodies.ForLists) -> float:
    """Lists past the limits are refused."""
    lists, rows = len(owners), len(owners) * body.k
    if lists > limits.MOST_USERS or rows > limits.MOST_LISTED:
        raise SettingError(
            f"The request is for {lists:,} lists of {body.k:,}, but the limits are {limits.MOST_USERS:,} "
            f"lists and {limits.MOST_LISTED:,} rows. Name fewer users, or lower k."
        )
    if len(json.dumps(owners)) * body.k > limits.MOST_BYTES_OF_IDS:
        raise SettingError(
            f"The reply would repeat these ids in more than {limits.MOST_BYTES_OF_IDS:,} bytes. Name fewer "
            "users, or lower k."
        )
    values = len(bodies.values_in(body.where))
    return max(lists / limits.SMALL_LISTS, rows / limits.SMALL_ROWS, values / limits.SMALL_VALUES)


def _parts(table: pd.DataFrame) -> Iterator[bodies.Rows]:
    columns = {str(name): _cells(cells) for name, cells in table.items()}
    for start in range(0, len(table), _ROWS_AT_ONCE):
        some = (cells[start : start + _ROWS_AT_ONCE] for cells in columns.values())
        yield [dict(zip(columns, row, strict=True)) for row in zip(*some, strict=True)]


def _cells(column: pd.Series) -> list[Any]:
    # JSON has no NaN, and pandas would round the scores.
    return [cell if cell == cell else None for cell in column.tolist()]
