"""An event that came after training, by its own ids."""

from typing import NamedTuple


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
