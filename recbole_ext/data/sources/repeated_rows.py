"""The rows that a table has for one item or user, merged into one."""

import re
from collections.abc import Callable
from typing import Any

from recbole_ext.data.sources.values import on_one_line

_NAMED_LIKE_LABELS = re.compile(r"(^|_)(tag|label|genre|category|topic|keyword|class)s?(_id)?$")
# An item has one of these at a time, so a later row corrects an earlier one.
_NAMED_LIKE_A_STATE = re.compile(
    r"(^|_)(status|state|stock|availability|available|visibility|price|cost|discount|year|date|time|at|age"
    r"|url|link|image|version)$|^(is|has)_"
)
_FLAG_OR_QUANTITY = re.compile(
    r"true|false|yes|no|[tfyn]|on|off|(in|out[ _-]of)[ _-]?stock|sold[ _-]?out|(in)?active|(un)?available"
    r"|\d{1,4}[-./]\d\d?[-./]\d{1,4}([ T].*)?|[$€£¥] ?[\d.,]+|[\d.,]+ ?[$€£¥%]",
    re.IGNORECASE,
)


class RepeatedColumn:
    """The cells of one column, for the ids that have several rows."""

    def __init__(self, field: str, is_missing: Callable[[str], bool]) -> None:
        self._field, self._is_missing = field, is_missing
        # The different cells of each id, by their text.
        self._cells: dict[str, dict[str, Any]] = {}
        self._last: dict[str, Any] = {}
        self.is_gathered = False

    def add(self, key: str, cell: Any) -> None:
        text = on_one_line(cell)
        if not self._is_missing(text):
            self._cells.setdefault(key, {})[text] = self._last[key] = cell
        elif text and key not in self._cells:
            self._last[key] = cell

    def disagreements(self) -> int:
        """The number of ids that have different cells."""
        return sum(len(cells) > 1 for cells in self._cells.values())

    def holds_labels(self, is_number: bool) -> bool:
        if _NAMED_LIKE_LABELS.search(self._field):
            return True
        if is_number or _NAMED_LIKE_A_STATE.search(self._field):
            return False
        return not all(_FLAG_OR_QUANTITY.fullmatch(text) for cells in self._cells.values() for text in cells)

    def merged(self, key: str) -> Any:
        return list(self._cells.get(key, {}).values()) if self.is_gathered else self._last.get(key)
