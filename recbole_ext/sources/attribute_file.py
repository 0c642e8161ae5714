"""A table of items or of users to an .item or .user file."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from recbole_ext.errors import DataError
from recbole_ext.sources.columns import OPTION_OF, column_key, key_names, missing_column, pick, text_fields
from recbole_ext.sources.json_lines import parse_literal
from recbole_ext.sources.options import ValueOptions
from recbole_ext.sources.table import BadRows, BadValue, Table
from recbole_ext.sources.values import Numbers, as_id, is_list, on_one_line, spelt, without_point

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
            return " ".join(dict.fromkeys(filter(None, labels_in(value))))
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
                item = without_point(as_id(raw_id))
            except BadValue as problem:
                bad.add(place, str(problem), key)
                continue
            if item in written:
                repeated += 1
            elif keep_all or is_rated(item):
                written.add(item)
                values = (each.spell(cell) for each, cell in zip(attributes, cells, strict=True))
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
        field = field_for(column)
        # RecBole has one set of names for the fields of all files.
        field = f"{kind}_{field}" if field in (*OPTION_OF, "label", *taken) else field
        if field in attributes:
            raise DataError(f"Two columns of {table.name} would both be named {field}. Rename {column!r}.")
        is_text, numbers = (
            bool(text_fields([field])),
            Numbers(f"The column {column!r} of {table.name}", decimal),
        )
        attributes[field] = _Attribute(
            column, field, numbers, not (is_text or _NUMERIC_LABEL.search(field)), is_text
        )
    for _, cells in table.rows([key, *(each.column for each in attributes.values())], lambda *problem: None):
        for attribute, cell in zip(attributes.values(), cells[1:], strict=True):
            attribute.observe(cell)
    kept = [each for each in attributes.values() if each.filled and not each.is_nested]
    if left_out := [each.column for each in attributes.values() if each not in kept]:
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
