"""A caller's table of items or of users, spelt as the saved model has its own."""

from typing import Any

import pandas as pd

from recbole_ext.data.item_table import Column, ItemTable
from recbole_ext.errors import DataError
from recbole_ext.inference.filters import field_named
from recbole_ext.sources.attribute_file import field_for, is_missing, labels_in
from recbole_ext.sources.columns import column_key, key_names, text_fields
from recbole_ext.sources.options import ValueOptions
from recbole_ext.sources.table import BadValue
from recbole_ext.sources.values import Numbers, is_list, on_one_line, spelt


def read_rows(
    frame: Any, kind: str, id_field: str, known: ItemTable, separator: str
) -> tuple[pd.Series, ItemTable]:
    """The ids, and the other columns. A column that `known` has too gets its name and its type."""
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"{kind}s is a {type(frame).__name__}, but must be a DataFrame with {kind}_id.")
    frame = frame.dropna(how="all")
    names = [column_key(id_field), *key_names(kind, ValueOptions.given({}))]
    if column_key(frame.index.name) in names and frame.index.name not in frame:
        frame = frame.reset_index()
    key = next((column for name in names for column in frame.columns if column_key(column) == name), None)
    if key is None:
        raise DataError(
            f"The column {kind}_id is missing from {kind}s. There are: {', '.join(map(str, frame.columns))}."
        )
    table: ItemTable = {}
    for column, values in frame.drop(columns=key).items():
        field = field_named(column, known) or field_for(str(column))
        if field in table:
            raise DataError(f"Two columns of {kind}s would both be {field}. Rename {column!r}.")
        like = known.get(field) or Column(type=_type_of(field, values), cells=[])
        table[field] = Column(type=like["type"], cells=_cells(values, field, like, separator, kind))
    return frame[key], table


def _type_of(field: str, values: pd.Series) -> str:
    """Of a column that only filters. Filters find the numbers in any type."""
    has_lists = any(is_list(value) or "|" in str(value) for value in values)
    return "token_seq" if has_lists or text_fields([field]) else "token"


def _cells(values: pd.Series, field: str, like: Column, separator: str, kind: str) -> list[str]:
    numbers = Numbers(f"The column {values.name!r} of {kind}s", None)
    labels = {label for cell in like["cells"] for label in cell.split(separator)}
    padded = {label.lstrip("0"): label for label in labels if label.isdigit() and label.strip("0")}
    is_text = bool(text_fields([field])) or any(len(cell) > 200 for cell in like["cells"])

    def number(text: str) -> str:
        if (found := numbers.read(text)) is None:
            raise BadValue(f"is {text[:40]!r}, but must be a number")
        return spelt(found)

    def spell(value: Any) -> str:
        text = on_one_line(value)
        if like["type"].startswith("float"):
            parts = text.replace("|", " ").split() if like["type"] == "float_seq" else [text]
            return separator.join(number(part) for part in parts if not is_missing(part))
        if not isinstance(value, str) and text not in labels:
            # pandas reads the label 08 as the number 8.
            text = padded.get(text, text)
        if like["type"] == "token" or is_text:
            return text
        found = labels_in(value)
        # An atomic file parts its labels by the separator, and in a table one label may have several words.
        is_atomic = (
            len(found) == 1 and found[0] not in labels and not labels.isdisjoint(text.split(separator))
        )
        return text if is_atomic else separator.join(dict.fromkeys(filter(None, found)))

    cells = []
    for label, value in values.items():
        try:
            cells.append(spell(value))
        except BadValue as problem:
            raise DataError(f"In row {label} of {kind}s, {values.name} {problem}.") from None
    return cells
