"""One purchase, and the return that cancels it. A blank time or amount is NaN."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from math import isnan, nan
from typing import Any

from recbole_ext.data.sources.columns import column_key
from recbole_ext.data.sources.declined import PURCHASES, RETURNS


@lru_cache(1024)
def is_purchase(kind: str) -> bool:
    return not kind or bool(PURCHASES.match(column_key(kind)))


def is_return(amount: float, kind: str) -> bool:
    """Of a row that says no. A flag such as `returned` marks the purchase itself, and cancels no other."""
    return (amount < 0 and is_purchase(kind)) or bool(kind and RETURNS.match(column_key(kind)))


def cancel(purchases: Sequence[list[Any]], time: float, amount: float) -> dict[Any, float]:
    """What a return leaves of the purchases that it reaches. Each is [label, time, amount], oldest first.

    It takes its amount from the latest purchases up to its time, and lowers theirs. If either has no amount,
    it takes one whole purchase.
    """
    owed, left = abs(amount) or nan, {}
    for purchase in reversed([each for each in purchases if not each[1] > time and each[2] != 0]):
        is_whole = isnan(owed) or isnan(purchase[2])
        owed, purchase[2] = (0, 0) if is_whole else (owed - purchase[2], max(purchase[2] - owed, 0))
        left[purchase[0]] = purchase[2]
        if owed <= 0:
            break
    return left


def key_of(user: object, item: object, time: float, is_returned: bool) -> int:
    parts = repr((str(user), str(item), str(float(time)), str(is_returned)))
    return int.from_bytes(blake2b(parts.encode(), digest_size=8).digest(), "little", signed=True)
