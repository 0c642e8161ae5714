"""Interactions whose cells hold lists or objects, to a row for each event."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.columns import (
    OPTION_OF,
    column_key,
    given_names,
    id_names,
    is_header,
    wanted_names,
)
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.table import Reject, Rows, Table, where_is
from recbole_ext.data.sources.values import is_list

_ROWS_SEARCHED = 1000
_INNER_LIST = "[]"
_PLURAL = re.compile(r"(?:s|[_ ]?(?:list|seq))$", re.IGNORECASE)


@dataclass(frozen=True)
class _Path:
    """Where a cell lies: in a column, and perhaps under a key of its object or of each of its objects."""

    column: str
    key: str | None = None
    is_listed: bool = False

    def __str__(self) -> str:
        return self.column if self.key is None else f"{self.column}.{self.key}"

    def take(self, value: Any) -> Any:
        return value.get(self.key) if self.key is not None and isinstance(value, dict) else value


def with_events(table: Table, options: ValueOptions) -> Table:
    """The table itself, unless its users or items lie in lists or objects.

    A list of objects has an object for each event. A list of ids may have lists of times or ratings too.
    """
    ids, given = id_names(options), given_names(options)
    if len(set(table.columns)) < len(table.columns):
        return table
    if is_header(table.columns, ids):
        first = [next(c for name in usual for c in table.columns if column_key(c) == name) for usual in ids]
        if all(path == _Path(path.column) for path in _paths(table, list(dict.fromkeys(first)))):
            return table
    names = _names(_paths(table, table.columns), given)
    holder = _holder(table, names, ids)
    named = _unique_names(names, holder, given)
    if all(path == _Path(name) for name, path in named.items()):
        return table
    if holder:
        table.notes.append(f"Each entry of the lists in {holder!r} was read as one row.")

    def rows(columns: Sequence[str], reject: Reject) -> Rows:
        paths = [named[column] for column in columns]
        stored = list(dict.fromkeys([*(path.column for path in paths), *filter(None, [holder])]))
        for place, cells in table.rows(stored, reject):
            row = dict(zip(stored, cells, strict=True))
            if not (holder and is_list(row[holder])):
                yield place, [path.take(row[path.column]) for path in paths]
                continue
            count, where = len(row[holder]), where_is(place)
            lists = {
                path.column: list(row[path.column])
                for path in paths
                if path.is_listed and is_list(row[path.column])
            }
            if uneven := next((column for column, each in lists.items() if len(each) != count), None):
                reject(place, f"{holder} has {count} entries, but {uneven} has {len(lists[uneven])}")
                continue
            for number in range(count):
                event = row | {column: each[number] for column, each in lists.items()}
                yield f"{where}, entry {number + 1}", [path.take(event[path.column]) for path in paths]

    return Table(table.name, list(named), rows, table.notes)


def _paths(table: Table, columns: list[str]) -> list[_Path]:
    """Those that the first rows show."""
    found: dict[str, dict[_Path, None]] = {column: {} for column in columns}
    rows: Any = table.rows(columns, lambda place, problem: None)
    with closing(rows):
        for _, cells in islice(rows, _ROWS_SEARCHED):
            for column, cell in zip(columns, cells, strict=True):
                found[column] |= dict.fromkeys(_paths_in(column, cell))
    return [path for column, paths in found.items() for path in paths or [_Path(column)]]


def _paths_in(column: str, cell: Any) -> Iterator[_Path]:
    is_listed = is_list(cell)
    for value in islice(cell, _ROWS_SEARCHED) if is_listed else [cell]:
        if isinstance(value, dict):
            yield from (_Path(column, key, is_listed) for key in value if isinstance(key, str))
        elif is_listed and value is not None:
            # No rule says what the entries of an inner list are.
            yield _Path(column, _INNER_LIST if is_list(value) else None, True)


def _names(paths: list[_Path], given: set[str]) -> dict[_Path, list[str]]:
    """The names that each path may have, with the best first."""
    usual = {name for field in OPTION_OF for name in wanted_names(field, None)}
    names = {}
    for path in paths:
        single = _PLURAL.sub("", path.column) if path.is_listed else path.column
        if path.key is None:
            choices = [single] if column_key(single) in usual else []
        elif column_key(path.key) == "id":
            choices = [f"{single}.{path.key}"]
        else:
            choices = [path.key] if path.is_listed or column_key(path.key) in usual | given else []
        is_named_in_full = column_key(str(path)) in given
        names[path] = [str(path)] if is_named_in_full else [*choices, str(path)]
    return names


def _holder(table: Table, names: dict[_Path, list[str]], ids: list[list[str]]) -> str | None:
    """The column whose lists hold the events, if one does."""
    for usual in reversed(ids):
        if any(not path.is_listed and is_header(each, [usual]) for path, each in names.items()):
            continue
        for path in names:
            if path.key == _INNER_LIST and is_header([path.column, _PLURAL.sub("", path.column)], [usual]):
                raise DataError(
                    f"The column {path.column!r} of {table.name} holds lists inside lists, whose entries "
                    "have no names. Write each event as an object, or as a row of its own."
                )
        fitting = [path for path, each in names.items() if path.is_listed and is_header(each, [usual])]
        holders = {path.column: path for path in reversed(fitting)}
        if len(holders) > 1:
            option = "--item_column" if usual is ids[1] else "--user_column"
            choices = " or ".join(f"{option}={path}" for path in reversed(holders.values()))
            raise DataError(
                f"{table.name} has several lists that may hold the events. Choose with {choices}."
            )
        if holders:
            return next(iter(holders))
    return None


def _unique_names(names: dict[_Path, list[str]], holder: str | None, given: set[str]) -> dict[str, _Path]:
    """One name for each path. An event's own time or rating counts before that of its session."""
    own = {column_key(each[0]) for path, each in names.items() if path.column == holder and path.key}
    meanings = (wanted_names(field, None) for field in OPTION_OF if not field.endswith("_id"))
    shadowed = ({name for usual in meanings if own.intersection(usual) for name in usual} - given) | own
    plain = {column_key(path.column) for path in names if path == _Path(path.column)} - shadowed
    named: dict[str, _Path] = {}
    for path, each in names.items():
        if path.column != holder and path.key is None and column_key(each[0]) in shadowed:
            each = [f"outer.{path}"]
        elif path.column != holder and path.is_listed and (path.key is not None or holder is None):
            each = [str(path)]
        free = (name for name in each if name == str(path) or column_key(name) not in plain)
        named.setdefault(next((name for name in free if name not in named), each[-1]), path)
    return named
