"""What the runtime asks of a compiled model."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from recbole_ext.runtime.histories import History, Log


class Shared(NamedTuple):
    """What a saved model has anyway, so that no form needs a copy.

    `log` has the events that are read as history. `weights` is the model's state, by its own names.
    """

    log: Log
    item_count: int
    weights: Mapping[str, np.ndarray]


class Form:
    """It is only ever read, so threads can share it. `facts` go into JSON, and `arrays` may be sparse.

    Users and items go by the model's numbers. User 0 is someone whom the model does not know.
    """

    # Whether it can score a history other than the stored one.
    reads_histories = True

    def __init__(self, facts: dict[str, Any], arrays: dict[str, Any], shared: Shared) -> None:
        self.facts, self.arrays, self.shared = facts, arrays, shared


class Lists(Form):
    """Each method gives the relevance as a new float32 array of [user, item].

    `signals` are a blend's scores in that shape. They are given only to a model that fuses them with its own.
    """

    def known(self, users: np.ndarray, signals: np.ndarray | None = None) -> np.ndarray:
        """After their stored histories."""
        raise NotImplementedError

    def fresh(self, user: int, history: History, signals: np.ndarray | None = None) -> np.ndarray:
        """For one user, whose whole history is now this one, as after `update`. It is never empty."""
        raise NotImplementedError

    def of_source(self, history: History) -> np.ndarray:
        """For someone new, whose events are of a source domain."""
        raise NotImplementedError


class Ratings(Form):
    """Each method gives the ratings of pairs, unclipped, as of each user's latest event."""

    def known(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def fresh(self, user: int, history: History, items: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Part(NamedTuple):
    """A form as it is stored. `name` is a module of this package, a dot, and a class."""

    name: str
    facts: dict[str, Any]
    arrays: dict[str, Any]

    @classmethod
    def of(cls, form: type[Form], facts: dict[str, Any], arrays: dict[str, Any]) -> "Part":
        return cls(f"{form.__module__.rpartition('.')[2]}.{form.__name__}", facts, arrays)

    def opened(self, shared: Shared) -> Any:
        module, name = self.name.split(".")
        return getattr(import_module(f"{__package__}.{module}"), name)(self.facts, self.arrays, shared)
