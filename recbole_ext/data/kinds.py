"""The kinds of event that a run knows, and what its settings make of each."""

from typing import Any

import numpy as np

from recbole_ext.data.sources.values import is_blank


def plain_kind(kind: object) -> str:
    return "" if is_blank(kind) else str(kind).strip().casefold()


class Kinds:
    """`weights` and `is_target_kind` go by a kind's number. They are None unless the settings give them."""

    def __init__(self, config: Any) -> None:
        self.kinds: list[str] = config["event_kinds"] or []
        given, targets = config["event_weights"], config["target_events"]
        self.learns_weights = given == "auto" and len(self.kinds) > 1
        self.weights = self.is_target_kind = None
        if isinstance(given, dict):
            self.weights = np.array([0.0, *(given.get(kind, 1.0) for kind in self.kinds)])
        if targets:
            self.is_target_kind = np.array([False, *(kind in targets for kind in self.kinds)])
        self._numbers = {kind: number for number, kind in enumerate(self.kinds, 1)}

    @property
    def usual(self) -> int:
        """The commonest kind that a list should find. An event of no known kind is taken for it."""
        is_wanted = np.arange(1 + len(self.kinds)) > 0 if self.is_target_kind is None else self.is_target_kind
        return int(np.argmax(is_wanted if self.weights is None else is_wanted & (self.weights > 0)))

    def number(self, kind: object) -> int:
        return self._numbers.get(plain_kind(kind)) or self.usual
