"""Says which of the users and items that a model is given it cannot score yet."""

from collections.abc import Sequence
from logging import getLogger

from recbole_ext.data.ids import Ids, some_of
from recbole_ext.runtime.model import ModelData
from recbole_ext.runtime.rows import Row
from recbole_ext.runtime.traits import Traits


def refused_among(data: ModelData, rows: Sequence[Row]) -> list[Row]:
    users, items = (
        data.users.look_up(row.user_id for row in rows)[1],
        data.items.look_up(row.item_id for row in rows)[1],
    )
    is_refused = (items == 0) | ((users == 0) & (not data.traits.takes_new_users))
    return [row for row, is_so in zip(rows, is_refused.tolist(), strict=True) if is_so and row.is_positive]


def warn_of_refused(traits: Traits, known: Ids, rows: Sequence[Row], described: Sequence[str] = ()) -> None:
    """`rows` are the events that it cannot take, and `described` the new items of an item table."""
    name, sentences = traits.config["model"], []
    pairs = list(zip(rows, known.look_up(row.item_id for row in rows)[1], strict=True))
    if items := list(dict.fromkeys([*described, *(row.item_id for row, item in pairs if not item)])):
        sentences.append(
            f"{name} cannot score new items that items does not describe, or that share no attribute or "
            f"word with the trained ones: {some_of(items)}."
            if traits.scores_by_description
            else f"This {name} model cannot score new items: {some_of(items)}."
        )
    if users := list(dict.fromkeys(row.user_id for row, item in pairs if item)):
        sentences.append(f"This {name} model cannot score new users: {some_of(users)}.")
    if sentences:
        events = f", with their events ({len(rows):,})" if rows else ""
        getLogger().warning(f"{' '.join(sentences)} They are kept for the next refit{events}.")
