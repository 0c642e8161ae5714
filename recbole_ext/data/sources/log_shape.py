"""What kind of log a table is, and so which comparison suits it."""

import re
from dataclasses import dataclass

import numpy as np

from recbole_ext.common.settings import EACH_EVENT, NEXT_VISIT
from recbole_ext.common.time_units import DAY
from recbole_ext.data.sources.columns import column_key
from recbole_ext.data.sources.declined import PURCHASES

_FEW_RETURN, _MANY_IN_BASKETS = 0.1, 0.5
_FEWEST_TIMES, _FEWEST_ROWS_FOR_FOLDS = 10, 2000
# If a log has none of the first, the second are what a list should find.
_WANTED = (PURCHASES, re.compile("like|bookmark|favou?rite|save|wish|add|cart|follow|subscribe"))
_PLAIN = re.compile(r"\w[\w .-]{0,40}")
# So many rows are enough to judge by.
_MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class LogShape:
    """The shares are of the rows in a basket with others, and of the users who come on another day."""

    rows: int
    times: int
    basket_share: float
    return_share: float
    has_orders: bool
    kinds: tuple[str, ...]

    @classmethod
    def of(cls, users: np.ndarray, times: np.ndarray, has_orders: bool, kinds: tuple[str, ...]) -> "LogShape":
        """`users` are hashes, so their remainders draw a sample."""
        is_taken, rows = users % (len(users) // _MOST_ROWS + 1) == 0, len(users)
        users, times = (users[is_taken], times[is_taken]) if is_taken.any() else (users, times)
        order = np.lexsort((times, users))
        is_same_user, gaps = np.diff(users[order]) == 0, np.diff(times[order])
        joins = is_same_user & (gaps == 0)
        returning = np.unique(np.append(0, ~is_same_user).cumsum()[1:][is_same_user & (gaps > DAY / 2)])
        shares = (
            (np.append(joins, False) | np.append(False, joins)).mean(),
            len(returning) / (1 + (~is_same_user).sum()),
        )
        return cls(rows, len(np.unique(times)), float(shares[0]), float(shares[1]), has_orders, kinds)

    @property
    def is_of_visits(self) -> bool:
        return self.return_share < _FEW_RETURN

    @property
    def can_be_cut(self) -> bool:
        """A visit that is one basket has nothing to predict from."""
        return self.times >= _FEWEST_TIMES and not (self.is_of_visits and self.basket_share > 1 - _FEW_RETURN)

    def flags(self) -> list[str]:
        flags = [f"--protocol={'rolling' if self.rows >= _FEWEST_ROWS_FOR_FOLDS else 'by-date'}"]
        targets = self._target_kinds()
        if self.is_of_visits or targets:
            flags.append(f"--targets={EACH_EVENT}")
        elif self.has_orders and self.basket_share > _MANY_IN_BASKETS:
            flags.append(f"--targets={NEXT_VISIT}")
        return flags + ([f"--target_events={','.join(targets)}"] if targets else [])

    def _target_kinds(self) -> list[str]:
        plain = [kind for kind in self.kinds if _PLAIN.fullmatch(kind)]
        found = ([kind for kind in plain if pattern.match(column_key(kind))] for pattern in _WANTED)
        targets = next(filter(None, found), [])
        return targets if len(targets) < len(self.kinds) else []
