"""An event that came after training, by its own ids."""

from contextlib import suppress
from math import nan
from typing import NamedTuple

from recbole_ext.data.converted import EVENT, WEIGHT
from recbole_ext.data.sources.purchases import is_return, key_of


class Row(NamedTuple):
    """It has the columns of a model's journal. `fields` has the kind, the weight and others, as text.

    `time` is in units of `tick` seconds. Unless `is_timed`, it only says where the event goes in its history.
    A row that `is_positive` is an event. Of any other, the item counts as seen, and it may be a return.
    """

    user_id: str
    item_id: str
    rating: float
    time: float
    tick: float
    is_timed: bool
    is_positive: bool
    review: str
    fields: dict[str, str]

    @property
    def amount(self) -> float:
        with suppress(ValueError):
            return float(self.fields.get(WEIGHT, nan))
        return nan

    @property
    def is_return(self) -> bool:
        return not self.is_positive and is_return(self.amount, self.fields.get(EVENT, ""))

    @property
    def key(self) -> int:
        """By which a model knows the returns that it has applied, and their purchases."""
        return key_of(
            self.user_id, self.item_id, self.time, is_return(self.amount, self.fields.get(EVENT, ""))
        )
