"""A table of items or of users to an .item or .user file."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.columns import (
    OPTION_OF,
    column_key,
    key_names,
    missing_column,
    pick,
    text_fields,
)
from recbole_ext.data.sources.id_column import IdColumn
from recbole_ext.data.sources.json_lines import parse_literal
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.repeated_rows import RepeatedColumn
from recbole_ext.data.sources.table import BadRows, BadValue, Table
from recbole_ext.data.sources.values import Numbers, is_list, on_one_line, spelt

_NO_NUMBER = ("", "-", "n/a", "na", "nan", "null", "none")
_ERROR = re.compile(r"#[A-Z/]+[0/A]?[!?]|#N/A|#NV|#{3,}|Err:\d{3}|[+-]?(?i:inf(?:inity)?)")
_NUMERIC_LABEL = re.compile(r"(^|_)(id|year|code|zip|isbn|sku|brand|category|genre|class)$")
_LIKE_A_NUMBER = re.compile(r"[^\w\s]? ?[+-]?\d[\d.,]* ?[^\w\s]?")
_SUMS_UP_ROWS = re.compile(
    r"(?<!^age_)(?<!_age_)(?<!content_)rating|stars|(^|_)(score|votes?|likes|views|clicks|sales|sold|purchases|popularity)(_|$)"
    r"|reviews?_(count|number)|(num|number|n|count|total)(_of)?_reviews"
)
# With so large a share of numbers, the other cells are taken for missing ones.
_NEARLY_ALL = 0.9


@dataclass
class _Attribute:
    column: str
    field: str
    numbers: Numbers
    may_be_number: bool
    is_text: bool
    is_list: bool = False
    is_nested: bool = False
    is_gathered: bool = False
    filled: int = 0
    quantities: int = 0
    like_numbers: int = 0
    errors: int = 0
    odd_cell: str = ""
    unclear: str = ""

    def observe(self, value: Any) -> None:
        try:
            text = on_one_line(value)
        except BadValue:
            self.is_nested = True
            return
        if _ERROR.fullmatch(text) and (text.startswith("#") or not self.is_text):
            self.errors, self.odd_cell = self.errors + 1, self.odd_cell or text
        elif text.lower() not in _NO_NUMBER:
            self.filled += 1
            self.is_list |= not self.is_text and (is_list(_unspelt(value)) or "|" in text)
            if self.may_be_number:
                self._observe_number(text)

    def _observe_number(self, text: str) -> None:
        # A leading zero marks a code.
        self.may_be_number = not (self.is_list or re.fullmatch(r"0\d+", text))
        self.like_numbers += bool(_LIKE_A_NUMBER.fullmatch(text))
        try:
            if self.numbers.read(text) is None:
                self.odd_cell = self.odd_cell or text
                return
        except BadValue as problem:
            self.unclear = self.unclear or f"{self.numbers.where} has a cell that {problem}"
        except DataError as error:
            self.unclear = self.unclear or str(error)
        self.quantities += 1

    @cached_property
    def is_number(self) -> bool:
        return self.may_be_number and self.quantities >= _NEARLY_ALL * self.filled

    @property
    def kind(self) -> str:
        if self.is_list or self.is_text:
            return "token_seq"
        return "float" if self.is_number else "token"

    def spell(self, value: Any) -> str:
        text = "" if self.is_list and is_list(value) else on_one_line(value)
        if self.errors and _ERROR.fullmatch(text):
            return ""
        if self.is_list:
            parts = value if self.is_gathered and is_list(value) else [value]
            return " ".join(dict.fromkeys(label for part in parts for label in labels_in(part) if label))
        if not self.is_number:
            return text
        number = self.numbers.read(text)
        return "" if number is None else spelt(number)

    def notes(self) -> Iterator[str]:
        if missing := self.errors + (self.filled - self.quantities) * self.is_number:
            yield (
                f"Cells of {self.column!r} that were read as missing, such as {self.odd_cell[:40]!r}: "
                f"{missing:,}."
            )
        if self.may_be_number and not self.is_number and 2 * self.like_numbers >= self.filled:
            yield (
                f"Warning: {self.column!r} was read as labels, because of cells like {self.odd_cell[:40]!r}. "
                "If it holds quantities, leave only plain numbers in it."
            )
        if self.is_number and _SUMS_UP_ROWS.search(self.field):
            yield (
                f"Warning: {self.column!r} seems to sum up the interactions, so it gives held-out ratings "
                "and rows away, and scores would be too good. Remove the column, or keep it out of "
                "load_col and selected_features."
            )


def write_attributes(
    kind: str,
    table: Table,
    path: Path,
    options: ValueOptions,
    bad: BadRows,
    is_rated: Callable[[str], int],
    keep_all: bool,
    taken: Collection[str] = (),
) -> tuple[dict[str, str], int, list[str]]:
    """`kind` is item or user, and `taken` are the other table's fields. Notes go to the table.

    Returns the attributes' types, how many of the interactions' items or users are described, and the fields
    whose labels were gathered from several rows.
    """
    option = f"{kind}s_id_column"
    key = pick(table, key_names(kind, options), option)
    if key is None:
        raise missing_column(table, option, getattr(options, option))
    attributes = _attributes(kind, table, key, options.decimal, taken)
    row_counts: Counter[str] = Counter()
    unrated = 0
    bad.remedies = {key: f"Name the column of the ids with --{option}."}
    bad.good = lambda: row_counts.total() + unrated
    for item, cells in _rows(table, key, attributes, bad):
        for attribute, cell in zip(attributes, cells, strict=True):
            attribute.observe(cell)
        if keep_all or is_rated(item):
            row_counts[item] += 1
        else:
            unrated += 1
    bad.refuse()
    described = sum(1 for item in row_counts if is_rated(item))
    if not described:
        one = "an item" if kind == "item" else "a user"
        raise DataError(
            f"No id in the column {key!r} of {table.name} is {one} of the "
            f"interactions. Make the ids agree, or name another column with --{option}."
        )
    attributes = _readable(kind, table, attributes)
    repeated = {item for item, rows in row_counts.items() if rows > 1}
    merged = _merge_rows(kind, table, key, attributes, repeated)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        print(f"{kind}_id:token", *(f"{each.field}:{each.kind}" for each in attributes), sep="\t", file=file)
        for item, cells in _rows(table, key, attributes):
            if row_counts.pop(item, 0):
                values = map(_Attribute.spell, attributes, merged.get(item, cells))
                print(item, *values, sep="\t", file=file)
    if unrated:
        table.notes.append(f"Rows of the item table left out because nobody rated the item: {unrated:,}.")
    gathered = [each.field for each in attributes if each.is_gathered]
    return {each.field: each.kind for each in attributes}, described, gathered


def _rows(
    table: Table, key: str, attributes: list[_Attribute], bad: BadRows | None = None
) -> Iterator[tuple[str, Sequence[Any]]]:
    """Each good row's id and cells. Only the first pass reports the bad rows."""
    reject: Callable[..., None] = bad.add if bad else lambda *problem: None
    ids = IdColumn("id", key)
    for place, (raw_id, *cells) in table.rows([key, *(each.column for each in attributes)], reject):
        try:
            item = ids.read(raw_id)
        except BadValue as problem:
            reject(place, str(problem), key)
        else:
            yield item, cells


def _merge_rows(
    kind: str, table: Table, key: str, attributes: list[_Attribute], repeated: set[str]
) -> dict[str, list[Any]]:
    """One row for each repeated id. It has all of the labels, and the last cell of any other column."""
    if not repeated:
        return {}
    columns = [RepeatedColumn(each.field, is_missing) for each in attributes]
    for item, cells in _rows(table, key, attributes):
        if item in repeated:
            for column, cell in zip(columns, cells, strict=True):
                column.add(item, cell)
    table.notes.append(f"{kind.title()}s whose several rows were merged into one: {len(repeated):,}.")
    for each, column in zip(attributes, columns, strict=True):
        if not (count := column.disagreements()):
            continue
        if not each.is_text and (each.is_list or column.holds_labels(each.is_number)):
            each.is_list = each.is_gathered = column.is_gathered = True
            table.notes.append(f"The labels of {each.column!r} were gathered from all rows of each {kind}.")
        else:
            table.notes.append(
                f"{kind.title()}s whose rows disagree in {each.column!r}, where the last filled cell counts: "
                f"{count:,}."
            )
    return {item: [column.merged(item) for column in columns] for item in repeated}


def _attributes(
    kind: str, table: Table, key: str, decimal: str | None, taken: Collection[str]
) -> list[_Attribute]:
    attributes: dict[str, _Attribute] = {}
    for column in table.columns:
        if column == key or not column_key(column):
            continue
        field = field_for(column)
        # RecBole has one set of names for the fields of all files.
        field = f"{kind}_{field}" if field in (*OPTION_OF, "label", *taken) else field
        if field in attributes:
            raise DataError(f"Two columns of {table.name} would both be named {field}. Rename {column!r}.")
        is_text = bool(text_fields([field]))
        numbers = Numbers(f"The column {column!r} of {table.name}", decimal)
        may_be_number = not (is_text or _NUMERIC_LABEL.search(field))
        attributes[field] = _Attribute(column, field, numbers, may_be_number, is_text)
    return list(attributes.values())


def _readable(kind: str, table: Table, attributes: list[_Attribute]) -> list[_Attribute]:
    kept = [each for each in attributes if each.filled and not each.is_nested]
    if left_out := [each.column for each in attributes if each.is_nested or not each.filled]:
        table.notes.append(f"Empty or nested columns of the {kind} table, not read: {', '.join(left_out)}.")
    for each in kept:
        if each.is_number and each.unclear:
            raise DataError(each.unclear)
        table.notes += each.notes()
    return kept


def field_for(column: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r":(token|float)(_seq)?$", "", column))
    return re.sub(r"[\W_]+", "_", words).strip("_").lower()


def is_missing(text: str) -> bool:
    """In a column of numbers."""
    return text.lower() in _NO_NUMBER or bool(_ERROR.fullmatch(text))


def labels_in(value: Any) -> list[str]:
    return _labels(_unspelt(value))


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
