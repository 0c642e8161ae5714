"""The flags for the rules of a list."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from recbole_ext.common.errors import SettingError


def add_rules(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("rules")
    group.add_argument(
        "--boost",
        action="append",
        metavar="COLUMN=VALUE:FACTOR",
        help="raise or lower items, as in brand=Acme:1.5; may be repeated",
    )
    group.add_argument(
        "--cap",
        action="append",
        metavar="COLUMN=COUNT",
        help="the most items with one value of a column, as in family=2; may be repeated",
    )
    group.add_argument("--diversity", type=float, help="from 0 to 1: how much to prefer unlike items")
    group.add_argument("--max_repeats", type=int, help="the most items that the user has had")


def rules_in(arguments: Namespace) -> dict[str, Any]:
    """`--boost` and `--cap` also take the JSON of a request."""
    boost: dict[str, Any] = {}
    cap: dict[str, Any] = {}
    flag = text = ""
    try:
        flag, example = "boost", "brand=Acme:1.5"
        for text in arguments.boost or ():
            for column, factors in _factors(text).items():
                boost[column] = boost.get(column, {}) | factors
        flag, example = "cap", "family=2"
        for text in arguments.cap or ():
            cap |= _counts(text)
    except (ValueError, TypeError):
        raise SettingError(f"Cannot read --{flag}={text}. Write it like --{flag}={example}.") from None
    others = {name: getattr(arguments, name) for name in ("diversity", "max_repeats")}
    return {"boost": boost or None, "cap": cap or None} | others


def _factors(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):
        return json.loads(text)
    column, rest = text.split("=", 1)
    value, factor = rest.rsplit(":", 1)
    return {column.strip(): {value: float(factor)}}


def _counts(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):
        return json.loads(text)
    column, count = text.rsplit("=", 1)
    return {column.strip(): int(count)}
