"""What `where` asks of one column."""

import re
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

from recbole_ext.common.errors import SettingError
from recbole_ext.data.ids import listed_ids, quoted
from recbole_ext.data.sources.table import BadValue
from recbole_ext.data.sources.values import as_text

HOW_TO_COMPARE = """Write a comparison like {"price": {">=": 10}} or --where="price>=10"."""
_SIGNS = ("=", "==", "!=", "<", "<=", ">", ">=")
_SIGN_IN_A_NAME = re.compile(r"[<>=!~^*¬≠≤≥⩽⩾]|^\s*-|[-+]\s*$")


@dataclass
class Condition:
    """An item must have one of `any_of` and none of `none_of`, and a value within all the `bounds`."""

    any_of: list[str] | None = None
    none_of: list[str] = field(default_factory=list)
    bounds: list[tuple[str, str]] = field(default_factory=list)


def read_condition(column: str, wanted: Any) -> Condition:
    condition = Condition()
    for sign, values in wanted.items() if isinstance(wanted, dict) else [("=", wanted)]:
        if sign not in _SIGNS:
            raise SettingError(
                f"where gives {column} the sign {quoted(sign)}, but the signs are {' '.join(_SIGNS)}. "
                f"{HOW_TO_COMPARE}"
            )
        try:
            texts = list(dict.fromkeys(map(as_text, listed_ids(values))))
        except BadValue as problem:
            raise SettingError(f"A value of {column} in where {problem}. {HOW_TO_COMPARE}") from None
        if sign in ("=", "=="):
            condition.any_of = [*(condition.any_of or ()), *texts]
        elif sign == "!=":
            condition.none_of = texts
        else:
            condition.bounds += [(sign, text) for text in texts]
    return condition


def refuse_sign_in(column: Any) -> None:
    """Names are matched without their punctuation, so `hidden!` would be taken for `hidden`."""
    if _SIGN_IN_A_NAME.search(normalize("NFKC", str(column))):
        raise SettingError(
            f"The column {quoted(column)} in where has a sign in its name. Name the column without it. "
            f"The signs are {' '.join(_SIGNS)}. {HOW_TO_COMPARE}"
        )
