"""The rows of a folder's event store, as updates."""

from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from recbole_ext.runtime.store import Batch, EventStore
from recbole_ext.training.journal import Journal, stores_of


def live_rows(folder: Path, updates: Collection[str]) -> Journal:
    """Those that a model with these `updates` lacks. `folder` is the model's own."""
    batch = _lacked(folder, updates)
    return Journal.of_rows(batch.name, batch.rows, batch.arrivals) if batch else Journal.empty()


def left_to_the_store(journal: Journal, folder: Path, updates: Collection[str]) -> Journal:
    """`journal` without the batches that a model with these `updates` can read in the folder's store.

    A journal has lost the rows that the data files took over, and a batch's name would hide them for good.
    """
    others = set(journal.updates) - set(updates)
    if not (stores_of(others) and (batch := _lacked(folder, updates))):
        return journal
    own = stores_of([batch.name]).keys()
    return journal.only({name for name in journal.updates if not own & stores_of([name])})


def _lacked(folder: Path, updates: Collection[str]) -> Batch | None:
    with closing(EventStore(folder)) as store:
        return store.lacked_by(updates)
