"""A saved model without some of its users and items."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from recbole_ext.common.errors import DataError, SettingError
from recbole_ext.data.ids import REMOVED, Ids, listed_ids, some_of
from recbole_ext.data.passed_pairs import PassedOver
from recbole_ext.inference.network import Network
from recbole_ext.inference.updating import with_updates
from recbole_ext.models.recbole_serving import scorer_for
from recbole_ext.training import kept, saved_model
from recbole_ext.training.compiling import compiled_if_possible
from recbole_ext.training.erasing import erased
from recbole_ext.training.journal import Journal
from recbole_ext.training.live_rows import live_rows
from recbole_ext.training.model_folder import Contents, manifest_of
from recbole_ext.training.tombstones import Tombstones, hash_of


def without(network: Network, users: Any, items: Any, folder: Path | None) -> Network:
    """`folder` is where the model was loaded from. Its store and its kept versions may know further ids."""
    scorer, contents = network.scorer, network.contents
    user_ids, item_ids = _spelt(scorer.users, users), _spelt(scorer.items, items)
    if not (user_ids or item_ids):
        raise SettingError("remove was given nothing to remove. Give users, items or both.")
    _check_known(contents, user_ids, item_ids, folder)
    removed = Tombstones(dict.fromkeys(map(hash_of, user_ids), time.time()), item_ids)
    smaller = Network(erased(contents, removed, scorer))
    return Network(compiled_if_possible(smaller.contents, smaller.scorer), smaller.scorer)


def with_tombstones(contents: Contents, removed: Tombstones) -> Contents:
    """As `erased`, but what came after a user's removal is applied again, as a new person's."""
    if not (removed := removed.lacked_by(contents.manifest)):
        return contents
    journal = Journal.of(contents := erased(contents, removed))
    events, cells = journal.events, journal.cells[journal.cells["kind"] == "user"]
    later = journal._replace(
        events=events[~np.isnan(removed.removed_at(events.user_id))],
        cells=cells[~np.isnan(removed.removed_at(cells["id"]))],
    )
    if not later.has_rows:
        return contents
    scorer = scorer_for(*saved_model.build(contents))
    return journal.stored_in(with_updates(scorer, Journal.empty().stored_in(contents), later)[0])


def _spelt(ids: Ids, given: Any) -> list[str]:
    texts, numbers = ids.look_up([] if given is None else listed_ids(given))
    return [ids.raw[number] if number else text for text, number in zip(texts, numbers.tolist(), strict=True)]


def _check_known(contents: Contents, users: list[str], items: list[str], folder: Path | None) -> None:
    """An id that was removed before is known too, so that a command can be run again."""
    facts, journal, earlier = (
        contents.manifest["data"],
        Journal.of(contents),
        Tombstones.of(contents.manifest),
    )
    passed = (
        PassedOver(
            {name: each.numpy() for name, each in contents.tensors.items() if name.startswith("passed.")}
        )
        .of(users)[0]
        .tolist()
    )
    others = {
        "user": [users[place] for place in passed]
        + [user for user in users if hash_of(user) in earlier.users],
        "item": earlier.items,
    }
    for kind, ids in (("user", users), ("item", items)):
        known = {*facts[f"{kind}s"][1:], *others[kind], *journal.events[f"{kind}_id"]}
        known |= set(journal.cells["id"][journal.cells["kind"] == kind])
        if folder and set(ids) - known:
            known |= set(live_rows(folder, ()).events[f"{kind}_id"])
            for manifest in filter(None, map(manifest_of, kept.numbered(folder))):
                known |= set(manifest["data"][f"{kind}s"][1:])
        if unknown := [each for each in ids if each not in known or each.startswith(REMOVED)]:
            raise DataError(
                f"Unknown {kind}: {some_of(unknown)}. Neither the model nor its folder has that id, so "
                "nothing was removed. Check its spelling, or leave it out."
            )
