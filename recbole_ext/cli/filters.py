"""The flags that say which items a list may hold."""

import json
import re
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import Any

from recbole_ext.cli.tables import read_table
from recbole_ext.common.errors import DataError, SettingError
from recbole_ext.data.sources.columns import column_key, key_names
from recbole_ext.data.sources.options import ValueOptions

IDS = "separated by commas, or a table of them, or a .txt file with one a line"
_LIKE_A_FILE = re.compile(r".*\.(txt|csv|tsv|xlsx|parquet|jsonl?|item|gz|zip)", re.IGNORECASE)
# The first sign counts, so a label may hold others. `<>` is taken whole, to be refused by its name.
_CONDITION = re.compile(r"(.+?)(==|!=|<=|>=|<>|=|<|>)(.*)", re.DOTALL)


def add_filters(parser: ArgumentParser) -> None:
    parser.add_argument("--exclude", action="append", metavar="IDS", help=f"items to leave out: ids {IDS}")
    parser.add_argument(
        "--where",
        action="append",
        metavar="COLUMN=VALUE",
        help='keep the items that pass, as in genre=Drama, "hidden!=true", "price<20", "added>=2024-06-01" '
        'or "price=[10,20)"; may be repeated',
    )
    parser.add_argument("--encoding", help="of the files, if it is not UTF-8")


def ids_in(arguments: list[str] | None, encoding: str | None) -> list[Any] | None:
    return None if arguments is None else [each for text in arguments for each in _ids(text, encoding)]


def _ids(argument: str, encoding: str | None) -> list[Any]:
    if not _LIKE_A_FILE.fullmatch(argument):
        return [each for each in argument.split(",") if each.strip()]
    path = Path(argument).expanduser()
    if path.suffix.lower() == ".txt":
        try:
            return [line for line in path.read_text(encoding or "utf-8-sig").splitlines() if line.strip()]
        except (UnicodeError, LookupError):
            raise DataError(
                f"{path} is not in {encoding or 'UTF-8'}. Name its encoding with --encoding."
            ) from None
    table = read_table(path, encoding)
    for name in key_names("item", ValueOptions.given({})):
        for column in (column for column in table if column_key(column) == name):
            return table[column].tolist()
    raise DataError(f"{path} has no column item_id. Give it that header, or end its name in .txt.")


def conditions_in(arguments: list[str] | None) -> dict[str, dict[str, list[Any]]]:
    """For each column, the values under each sign."""
    conditions: dict[str, dict[str, list[Any]]] = {}
    for argument in arguments or ():
        for column, sign, values in _conditions(argument):
            signs = conditions.setdefault(column.strip(), {})
            signs.setdefault(sign, []).extend(values if isinstance(values, list) else [values])
    return conditions


def _conditions(argument: str) -> list[tuple[str, str, Any]]:
    if argument.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            # An object becomes a tuple of pairs, since a dict would drop a repeated key.
            return [
                (column, sign, values)
                for column, wanted in json.loads(argument, object_pairs_hook=tuple)
                for sign, values in (wanted if isinstance(wanted, tuple) else [("=", wanted)])
            ]
    elif found := _CONDITION.fullmatch(argument):
        return [(found[1], found[2], found[3])]
    raise SettingError(
        f'Cannot read --where={argument}. Write it like --where=genre=Drama or --where="price>=10".'
    )
