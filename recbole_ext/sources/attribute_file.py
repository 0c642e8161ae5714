"""A table of items or of users to an .item or .user file."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recbole_ext.errors import DataError
from recbole_ext.sources.columns import OPTION_OF, column_key, key_names, missing_column, pick
from recbole_ext.sources.json_lines import parse_literal
from recbole_ext.sources.options import ValueOptions
from recbole_ext.sources.table import BadRows, BadValue, Table
from recbole_ext.sources.values import as_id, as_number, is_list, on_one_line, spelt

# The fields that hold running text, with those that say most first.
TEXT_FIELDS = ("description", "plot", "overview", "summary", "text", "title", "movie_title", "name")
_NO_NUMBER = ("", "-", "n/a", "na", "nan", "null", "none")
_NUMERIC_LABEL = re.compile(r"(^|_)(id|year|code|zip|isbn|sku|brand|category|genre|class)$")


@dataclass
class _Attribute:
    column: str
    field: str
    is_number: bool
    is_list: bool = False
    is_filled: bool = False
    is_nested: bool = False

    def observe(self, value: Any, decimal: str | None) -> None:
        try:
            text = on_one_line(value)
        except BadValue:
            self.is_nested = True
            return
        if text.lower() not in _NO_NUMBER:
            self.is_filled = True
            self.is_list |= self.field not in TEXT_FIELDS and (is_list(_unspelt(value)) or "|" in text)
            self.is_number = self.is_number and not self.is_list and _is_quantity(text, decimal)

    @property
    def kind(self) -> str:
        if self.is_list or self.field in TEXT_FIELDS:
            return "token_seq"
        return "float" if self.is_number else "token"

    def spell(self, value: Any, decimal: str | None) -> str:
        if self.is_list:
            return " ".join(dict.fromkeys(filter(None, _labels(_unspelt(value)))))
        text = on_one_line(value)
        if not self.is_number:
            return text
        number = as_number(text, decimal)
        return "" if number is None else spelt(number)


def write_attributes(
    kind: str,
    table: Table,
    path: Path,
    options: ValueOptions,
    bad: BadRows,
    is_rated: Callable[[str], bool],
    keep_all: bool,
    taken: Collection[str] = (),
) -> tuple[dict[str, str], int]:
    """`kind` is item or user, and `taken` are the other table's fields. Notes go to the table.

    Returns the attributes' types, and how many of the interactions' items or users are described.
    """
    option = f"{kind}s_id_column"
    key = pick(table, key_names(kind, options), option)
    if key is None:
        raise missing_column(table, option, getattr(options, option))
    attributes = _attributes(kind, table, key, options.decimal, taken)
    written: set[str] = set()
    repeated = unrated = 0
    with path.open("w", encoding="utf-8", newline="\n") as file:
        print(f"{kind}_id:token", *(f"{each.field}:{each.kind}" for each in attributes), sep="\t", file=file)
        for place, (raw_id, *cells) in table.rows([key, *(each.column for each in attributes)], bad.add):
            try:
                item = as_id(raw_id)
            except BadValue as problem:
                bad.add(place, f"{key} {problem}")
                continue
            if item in written:
                repeated += 1
            elif keep_all or is_rated(item):
                written.add(item)
                values = (
                    each.spell(cell, options.decimal) for each, cell in zip(attributes, cells, strict=True)
                )
                print(item, *values, sep="\t", file=file)
            else:
                unrated += 1
    bad.refuse()
    described = sum(map(is_rated, written))
    if not described:
        one = "an item" if kind == "item" else "a user"
        raise DataError(
            f"No id in the column {key!r} of {table.name} is {one} of the "
            f"interactions. Make the ids agree, or name another column with --{option}."
        )
    if repeated:
        table.notes.append(
            f"Rows of the {kind} table left out because their {kind} came earlier: {repeated:,}."
        )
    if unrated:
        table.notes.append(f"Rows of the item table left out because nobody rated the item: {unrated:,}.")
    return {each.field: each.kind for each in attributes}, described


def _attributes(
    kind: str, table: Table, key: str, decimal: str | None, taken: Collection[str]
) -> list[_Attribute]:
    attributes: dict[str, _Attribute] = {}
    for column in table.columns:
        if column == key or not column_key(column):
            continue
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r":(token|float)(_seq)?$", "", column))
        field = re.sub(r"[\W_]+", "_", words).strip("_").lower()
        # RecBole has one set of names for the fields of all files.
        field = f"{kind}_{field}" if field in (*OPTION_OF, "label", *taken) else field
        if field in attributes:
            raise DataError(f"Two columns of {table.name} would both be named {field}. Rename {column!r}.")
        is_label = field in TEXT_FIELDS or _NUMERIC_LABEL.search(field)
        attributes[field] = _Attribute(column, field, not is_label)
    for _, cells in table.rows([key, *(each.column for each in attributes.values())], lambda *problem: None):
        for attribute, cell in zip(attributes.values(), cells[1:], strict=True):
            attribute.observe(cell, decimal)
    kept = [each for each in attributes.values() if each.is_filled and not each.is_nested]
    if left_out := [each.column for each in attributes.values() if each not in kept]:
        table.notes.append(f"Empty or nested columns of the {kind} table, not read: {', '.join(left_out)}.")
    return kept


def _is_quantity(text: str, decimal: str | None) -> bool:
    try:
        return as_number(text, decimal) is not None and not re.match(r"0\d", text)
    except BadValue:
        return False


def _unspelt(value: Any) -> Any:
    """pandas writes a list to a CSV file as Python spells it."""
    if isinstance(value, str) and value.startswith(("['", '["', "[]")):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(labels := parse_literal(value), list) and all(
                isinstance(label, str) for label in labels
            ):
                return labels
    return value


def _labels(value: Any) -> list[str]:
    if is_list(value):
        return [label for part in value for label in _labels(part)]
    return ["_".join(part.split()) for part in on_one_line(value).split("|")]
