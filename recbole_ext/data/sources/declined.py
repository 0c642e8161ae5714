"""Rows that say no: returns, impressions with no click, and codes for "not rated"."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from recbole_ext.data.sources.columns import column_key

_QUANTITIES = r"(?:order(?:ed)?|item|purchase|sales)?(?:quantity|qty)(?:ordered|sold)?|units(?:sold)?|menge"
_COUNTS = r"count|weight|plays|(?:play|click|purchase|view|listen)count|clicks|purchases"
_SUMS = r"(?:total|sales|order|line)?amount|revenue"
_YES_FLAGS = r"(?:is|has|was)?(?:click(?:ed)?|clk|label|liked?|purchased?|bought|buy|converted|conversion)"
_NO_FLAGS = r"(?:is|has|was)?(?:return(?:ed)?|refund(?:ed)?|cancel(?:l?ed)?|disliked?)(?:flag)?"
_KINDS = (
    r"(?:event|action|behaviou?r|order|transaction|interaction)?(?:type|status)"
    r"|event(?:name)?|action|behaviou?r"
)
_ROLES = {
    "count": f"{_QUANTITIES}|{_COUNTS}",
    "sum": _SUMS,
    "yes": _YES_FLAGS,
    "no": _NO_FLAGS,
    "kind": _KINDS,
}
RETURNS = re.compile(
    r"(?:order|item|product|purchase|sales|partial(?:ly)?|full(?:y)?)?"
    r"(?:return(?:s|ed)?|refund(?:s|ed)?|cancel(?:l?ed|l?ation)?|chargeback|void(?:ed)?)(?:order|item)?$"
)
_KINDS_THAT_SAY_NO = re.compile(
    rf"{RETURNS.pattern}|(?:dis|un)liked?|thumbs?down|notinterested"
    r"|removed?from(?:cart|basket|wishlist)|cartremove|noclick"
)
_LIKE_PURCHASES = re.compile("purchase|buy|order|sale|transaction|checkout")
PURCHASES = re.compile(
    r"(?:item|product)?(?:purchased?|buy|bought|order(?:ed)?|sale|sold|paid|payment|transaction|checkout)"
    r"s?(?:placed|completed?|confirmed|success(?:ful)?)?$"
)
_TRUTHS = dict.fromkeys(("true", "yes", "y", "t"), 1) | dict.fromkeys(("false", "no", "n", "f"), 0)
# Accountants write -3 as (3) or 3-, too.
_SIGNED = re.compile(r"(?P<before>[-\u2212(+]?)[^\w\s]?\s?(?P<digits>[\d.,]*\d)\s?[^\w\s)-]?(?P<after>[-)]?)")
_CODES_ABOVE = (9, 99, 255, 999, 9999)
_FEWEST_LEVELS, _HIGHEST_SCALE = 3, 10


def role_of(column: str) -> str | None:
    key = column_key(column)
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, key)), None)


def says_no(kind: object) -> bool:
    return bool(_KINDS_THAT_SAY_NO.fullmatch(column_key(kind)))


def refusing_place(roles: Sequence[str], cells: Sequence[Any]) -> int | None:
    """The place of the cell by which the row says no, if it does. `roles` are those of the cells' columns.

    A row with several flags, such as `click` and `like`, says no only if none of them says yes.
    """
    kinds = [column_key(cell) for role, cell in zip(roles, cells, strict=True) if role == "kind"]
    # The quantity of a view is zero, or blank.
    is_purchase = not any(kinds) or any(map(_LIKE_PURCHASES.match, kinds))
    unwanted, is_wanted = None, False
    for place, (role, cell) in enumerate(zip(roles, cells, strict=True)):
        if role == "kind":
            if says_no(cell):
                return place
        elif (sign := _sign(cell)) is None:
            continue
        elif (role == "no" and sign > 0) or (role in ("count", "sum") and sign < 0):
            return place
        elif role == "yes" or (role == "count" and is_purchase):
            is_wanted |= sign > 0
            unwanted = place if unwanted is None and sign <= 0 else unwanted
    return None if is_wanted else unwanted


def _sign(cell: Any) -> int | None:
    """None for a cell that is neither a number nor yes or no."""
    text = str(cell).strip().lower()
    if not (found := _SIGNED.fullmatch(text)):
        return _TRUTHS.get(text)
    is_negative = found["before"] not in "+" or found["after"]
    return 0 if not found["digits"].strip("0.,") else -1 if is_negative else 1


def unrated_codes(counts: Mapping[float, int]) -> list[float]:
    """The ratings that probably stand for no rating. `counts` has the number of rows of each rating."""
    levels, codes = sorted(counts), []
    if len(levels) <= _FEWEST_LEVELS - 1:
        return []
    if levels[-1] in _CODES_ABOVE and levels[-2] <= min(_HIGHEST_SCALE, (levels[-1] + 1) / 2):
        codes.append(levels.pop())
    lowest, following, highest = levels[0], levels[1], levels[-1]
    # A scale that goes below zero has several such values, or is as long on both sides.
    if lowest < 0 <= following and highest >= _FEWEST_LEVELS and highest != -lowest:
        codes.append(lowest)
    # On a scale that begins at 0, few people give the 0.
    is_scale = len(levels) > _FEWEST_LEVELS and highest <= _HIGHEST_SCALE
    if lowest == 0 and is_scale and counts[lowest] > 2 * counts[following] + 1:
        codes.append(lowest)
    return sorted(codes)
