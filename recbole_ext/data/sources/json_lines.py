"""Files with one object a line."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice
from typing import Any

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.limits import DEEPEST_NESTING, LONGEST_LITERAL, check_width
from recbole_ext.data.sources.table import Reject, Rows, Table
from recbole_ext.data.sources.text_file import File, lines_of

_RECORDS_SEARCHED = 10_000
_NOT_A_BRACKET = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|[^][{}()"']++""")
# Numbers stay as they are written, or a long id would be rounded.
parse_json = json.JSONDecoder(
    parse_int=str, parse_float=lambda text: text.removesuffix(".0"), strict=False
).decode

Parse = Callable[[str], Any]


def parse_literal(line: str) -> Any:
    """Python's spelling of a dict. Only constants are read, and nothing is run."""
    if len(line) > LONGEST_LITERAL:
        raise ValueError("The text is too long to be parsed.")
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(line.strip())


def read_json_lines(file: File, encoding: str | None, parse: Parse = parse_json) -> Table:
    def records(reject: Reject) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(lines_of(file, encoding), 1):
            if line.isspace():
                continue
            if _is_too_deep(line):
                raise DataError(
                    f"{file}, line {number} is nested deeper than the limit of {DEEPEST_NESTING}. Flatten it."
                )
            try:
                record = parse(line)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                record = None
            if isinstance(record, dict):
                yield number, record
            else:
                reject(number, f"the line is not one whole object of plain values: {line.strip()[:40]!r}")

    def rows(columns: Sequence[str], reject: Reject) -> Rows:
        for number, record in records(reject):
            if not late_keys and not record.keys() <= keys.keys():
                late_keys.append(late := next(key for key in record if key not in keys))
                notes.append(
                    f"The key {late!r} first appears on line {number} of {file.name}, too late to be read."
                )
            if record:
                yield number, list(map(record.get, columns))

    def give_up_early(number: Any, problem: str) -> None:
        if not keys and number > _RECORDS_SEARCHED:
            raise not_json_lines

    not_json_lines = DataError(
        f"{file} is empty, or is not JSON Lines. Write each row as an object on its own line."
    )
    keys: dict[str, None] = {}
    notes: list[str] = []
    late_keys: list[str] = []
    for _, record in islice(records(give_up_early), _RECORDS_SEARCHED):
        keys |= dict.fromkeys(map(str, record))
        check_width(file, len(keys))
    if not keys:
        raise not_json_lines
    return Table(str(file), list(keys), rows, notes)


def _is_too_deep(line: str) -> bool:
    if line.count("[") + line.count("{") + line.count("(") <= DEEPEST_NESTING:
        return False
    depths = accumulate(1 if sign in "[{(" else -1 for sign in _NOT_A_BRACKET.sub("", line))
    return any(depth > DEEPEST_NESTING for depth in depths)
