"""A caller's table of items or of users, spelt as the saved model has its own."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from recbole_ext.common.errors import DataError
from recbole_ext.data.ids import Ids
from recbole_ext.data.item_columns import Column, ItemTable
from recbole_ext.data.sources.attribute_file import field_for
from recbole_ext.data.sources.columns import column_key
from recbole_ext.data.sources.id_column import IdColumn
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.table import BadValue, Table
from recbole_ext.inference.frames import opened
from recbole_ext.inference.given_files import id_column
from recbole_ext.inference.item_cells import column_like, speller
from recbole_ext.runtime.filters import field_named
from recbole_ext.runtime.run_options import stored_options, with_decimal
from recbole_ext.runtime.tables import held, table_of
from recbole_ext.training.journal import cells_table


def read_cells(
    given: Any, kind: str, ids: Ids, known: ItemTable, options: ValueOptions, config: Any
) -> pd.DataFrame:
    """The journal's cells. A column that `known` has too gets its name and its type."""
    with table_of(opened(given, f"{kind}s"), options) as (table, bad):
        key = id_column(table, kind, options, config)
        columns = _columns_of(table, key, known)
        rows = list(held(table).rows([key, *columns.values()], bad.add))
        stored, separator = stored_options(config), config["seq_separator"]
        options = options.model_copy(update={"date_order": options.date_order or stored.get("date_order")})
        likes: list[Column] = []
        spellers: list[Callable[[Any], str]] = [IdColumn(kind, key).read]
        for at, (field, column) in enumerate(columns.items(), 1):
            values, where = [cells[at] for _, cells in rows], f"The column {column!r} of {table.name}"
            likes.append(column_like(field, known.get(field), values, separator))
            marked = with_decimal(options, values, config)
            spellers.append(speller(field, likes[-1], where, values, marked, separator))
        good = []
        for place, cells in rows:
            spelt_cells: list[str] = []
            try:
                spelt_cells.extend(spell(cell) for spell, cell in zip(spellers, cells, strict=True))
                good.append((cells[0], *spelt_cells[1:]))
            except BadValue as problem:
                bad.add(place, str(problem), [key, *columns.values()][len(spelt_cells)])
        bad.refuse()
    names = ids.own_ids([row[0] for row in good])
    # A row of no field keeps an id that has no cell.
    found = [(name, "", "token", "") for name in dict.fromkeys(names)]
    gathered = stored.get("gathered_columns", ()) if kind == "item" else ()
    for at, (field, like) in enumerate(zip(columns, likes, strict=True), 1):
        last: dict[str, str] = {}
        for name, cell in ((name, row[at]) for name, row in zip(names, good, strict=True) if row[at]):
            is_more = field in gathered and name in last
            last[name] = " ".join(dict.fromkeys(f"{last[name]} {cell}".split())) if is_more else cell
        found += [(name, field, like["type"], cell) for name, cell in last.items()]
    columns_found = pd.DataFrame(found, columns=["id", "field", "type", "cell"], dtype=object)
    return cells_table(**columns_found, kind=kind)


def as_columns(cells: pd.DataFrame, kind: str) -> tuple[list[str], ItemTable]:
    """The ids in the journal's `cells`, and for each field a cell for each id."""
    cells = cells[cells["kind"] == kind]
    rows, ids = pd.factorize(cells["id"].to_numpy(object))
    table: ItemTable = {}
    for row, field, own_type, cell in zip(rows, cells["field"], cells["type"], cells["cell"], strict=True):
        if field and field not in table:
            table[field] = Column(type=own_type, cells=[""] * len(ids))
        if field:
            table[field]["type"], table[field]["cells"][row] = own_type, cell
    return list(ids), table


def _columns_of(table: Table, key: str, known: ItemTable) -> dict[str, str]:
    columns: dict[str, str] = {}
    for column in (column for column in table.columns if column != key and column_key(column)):
        field = column if column in known else field_named(column, known) or field_for(column)
        if field in columns:
            raise DataError(f"Two columns of {table.name} would both be {field}. Rename {column!r}.")
        columns[field] = column
    return columns
