"""A saved model with new events, users and items, and no training."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import reduce
from logging import getLogger
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.common.errors import DataError
from recbole_ext.data.datasets.passed_over import with_passed_over
from recbole_ext.data.datasets.stored import StoredDataset, stored_names
from recbole_ext.data.files.item_table import items_in
from recbole_ext.data.ids import Ids
from recbole_ext.data.item_columns import Column, ItemTable
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.inference.attribute_rows import as_columns, read_cells
from recbole_ext.inference.network import Network
from recbole_ext.inference.new_events import NewEvents, joined_events, new_events
from recbole_ext.inference.new_items import item_changes, item_table_in
from recbole_ext.models.base import freeze
from recbole_ext.models.recbole_serving import scorer_for
from recbole_ext.models.serving import Additions, Scorer
from recbole_ext.runtime.folder import COMPILED, FORMAT_VERSION, WEIGHTS
from recbole_ext.runtime.model import ModelData
from recbole_ext.runtime.refused import warn_of_refused
from recbole_ext.runtime.store import Batch
from recbole_ext.training import saved_model
from recbole_ext.training.answers import answers_of
from recbole_ext.training.compiling import Before, compiled_if_possible
from recbole_ext.training.describing import described
from recbole_ext.training.journal import Journal, rows_in, stores_of
from recbole_ext.training.model_folder import Contents, uncompiled
from recbole_ext.training.tombstones import Tombstones


class Counts(NamedTuple):
    events: int = 0
    new_events: int = 0
    cells: int = 0


def with_batches(network: Network, batches: Sequence[Batch]) -> tuple[Network, Counts]:
    """The counts are those of the last batch."""
    *earlier, last = (Journal.of_rows(*batch) for batch in batches)
    if earlier:
        network = _updated(network, reduce(Journal.joined, earlier), [])[0]
    return _updated(network, last, [])


def updated(
    network: Network, batch: Batch, items: Any, users: Any, options: ValueOptions
) -> tuple[Network, Counts]:
    """The two tables are DataFrames, or tables that a command has opened."""
    scorer, contents, data = network.scorer, network.contents, network.scorer.dataset
    cells = [] if items is None else [_item_cells(scorer, contents, items, options)]
    if users is not None:
        known = _user_labels(data)
        cells.append(read_cells(users, "user", scorer.users, known, options, data.config))
        if not cells[-1].field.isin(known).any():
            getLogger().warning(f"This {data.config['model']} model reads no column of users. Leave it out.")
    return _updated(network, Journal.of_rows(*batch), cells)


def _updated(network: Network, given: Journal, cells: list[pd.DataFrame]) -> tuple[Network, Counts]:
    scorer, contents, data, count = (
        network.scorer,
        network.contents,
        network.scorer.dataset,
        len(given.events),
    )
    if cells:
        given = given._replace(cells=pd.concat(cells).assign(update=given.updates[-1], at=time.time()))
    given = Tombstones.of(contents.manifest).without_their_rows(given)
    given = given.without_settled(network.data.marks.settled)
    fresh, fresh_scorer, new = _applied(scorer, network.data, contents, given, bool(cells))
    news = given._replace(events=new.given[~new.given.is_known][given.events.columns]) if new else given
    journal = Journal.of(contents)
    # A store's batch that added nothing is named too, or it would be read again.
    is_named = news.has_rows or stores_of(news.updates)
    fresh = (journal.joined(news) if is_named else journal).stored_in(fresh)
    before = None
    if (
        COMPILED in contents.manifest
        and fresh_scorer.dataset.item_num == data.item_num
        and "user" not in set(given.cells["kind"])
    ):
        changed = np.concatenate([new.rows[data.uid_field], new.returns["user"]]) if new else np.zeros(0)
        before = Before(contents, torch.from_numpy(np.setdiff1d(changed, [0]).astype(np.int64)))
    is_changed = (given.cells.field != "") & (given.cells.cell != given.cells.before)
    counts = Counts(count, len(new.rows) if new else 0, int(is_changed.sum()))
    return Network(compiled_if_possible(fresh, fresh_scorer, before), fresh_scorer), counts


def with_updates(
    scorer: Scorer, contents: Contents, others: Journal, trained_on: Collection[str] = ()
) -> tuple[Contents, Scorer]:
    """The model with the updates of `others` that it lacks. Those it was `trained_on` cancel nothing."""
    own = Journal.of(contents)
    journal = own.joined(others)
    missing = journal.only(set(others.updates) - set(own.updates))
    missing = missing.as_spent(trained_on)
    if missing.has_rows:
        contents, scorer, _ = _applied(scorer, described(scorer, contents), contents, missing, False)
    return journal.stored_in(contents), scorer


def _item_cells(scorer: Scorer, contents: Contents, given: Any, options: ValueOptions) -> pd.DataFrame:
    table = item_table_in(contents.manifest["data"])
    cells = read_cells(given, "item", scorer.items, table, options, scorer.dataset.config)
    places = zip(cells.field, scorer.items.look_up(cells.id)[1].tolist(), strict=True)
    before = [table[field]["cells"][item] if item and field in table else "" for field, item in places]
    # Where the data are at hand, a refit can then tell a later change of the file from an earlier one.
    config, (rows, ids), filed = scorer.dataset.config, pd.factorize(cells.id), ItemTable()
    with suppress(DataError, OSError):
        filed = items_in(Path(config["data_path"], f"{config['dataset']}.item"), config, list(ids))
    places = zip(cells.field, rows.tolist(), strict=True)
    in_file = [filed[field]["cells"][row] if field in filed else "" for field, row in places]
    return cells.assign(before=pd.Series(before, dtype=object), in_file=pd.Series(in_file, dtype=object))


def _applied(
    scorer: Scorer, before: ModelData, contents: Contents, journal: Journal, warns: bool
) -> tuple[Contents, Scorer, NewEvents | None]:
    manifest, tensors = uncompiled(contents)
    manifest["format_version"] = FORMAT_VERSION
    facts, weights, refused = dict(manifest["data"]), dict[str, Tensor](), list[str]()
    if (cells := as_columns(journal.cells, "item"))[0]:
        changes = item_changes(scorer, facts, *cells)
        facts, weights, refused = facts | changes.data, changes.weights, changes.refused
        manifest["model"] = changes.model or manifest["model"]
    all_items = Ids(np.array(facts["items"], dtype=object), "item", "")
    new = new_events(scorer, before, all_items, journal.events) if len(journal.events) else None
    if warns:
        unread = rows_in(new.given[new.given.is_positive & ~new.given.is_taken]) if new else []
        warn_of_refused(before.traits, all_items, unread, refused)
    if new:
        met = new.given[~new.given.is_taken & (new.given["item"] > 0)]
        tensors |= with_passed_over(tensors, met.user_id, torch.tensor(met["item"].to_numpy()))
    if new and new.users:
        facts["users"] = [*facts["users"], *new.users]
        weights |= scorer.with_users(len(new.users))
    grown = new if new and (len(new.rows) or len(new.returns)) else None
    if grown or weights:
        names = {field: f"events.{name}" for name, field in stored_names(scorer.dataset.config).items()}
        for field, column in joined_events(scorer, before.traits, grown).interaction.items():
            tensors[names.get(field, f"row_feat.{field}")] = column
        manifest["origin"] = "update"
    _grow_fields(scorer.dataset, facts, tensors, *as_columns(journal.cells, "user"))

    manifest["data"] = facts
    tensors |= {WEIGHTS + name: weight for name, weight in weights.items()}
    model, data = saved_model.build(Contents(manifest, tensors), grows=True)
    fresh = scorer_for(model, data)
    if grown and len(grown.rows):
        reviews = defaultdict(list)
        for user, review in zip(grown.rows[data.uid_field].tolist(), grown.reviews, strict=True):
            reviews[user].append(review)
        fresh.absorb(Additions(grown.rows[data.uid_field].unique(), reviews, scorer))
        # What it has worked out from the earlier weights is forgotten.
        freeze(model)
    tensors |= saved_model.weights_of(model) | (answers_of(fresh) if manifest["is_own_class"] else {})
    return Contents(manifest, tensors), fresh, new


def _grow_fields(
    data: StoredDataset, facts: dict[str, Any], tensors: dict[str, Tensor], users: list[str], given: ItemTable
) -> None:
    """New users and items get blank fields, and the new ones among `users` the labels that are given."""
    if "fields" not in facts:
        return
    sides = {"user_feat.": (data.uid_field, facts["users"]), "item_feat.": (data.iid_field, facts["items"])}
    for prefix, (id_field, ids) in sides.items():
        facts["fields"] = facts["fields"] | {id_field: facts["fields"][id_field] | {"size": len(ids)}}
        for name, old in [(name, old) for name, old in tensors.items() if name.startswith(prefix)]:
            blank = old.new_zeros(len(ids) - len(old), *old.shape[1:])
            tensors[name] = torch.arange(len(ids)) if name == prefix + id_field else torch.cat([old, blank])
    if given:
        numbers = Ids(np.array(facts["users"], dtype=object), "user", "").look_up(users)[1]
        for field in given.keys() & _user_labels(data).keys():
            cells = given[field]["cells"]
            table, known = tensors[f"user_feat.{field}"], data.field2token_id[field]
            for row in np.flatnonzero(numbers >= data.user_num):
                labels = cells[row].split(data.config["seq_separator"]) if table.dim() > 1 else [cells[row]]
                own = table[numbers[row]].view(-1).zero_()
                own[: len(labels)] = torch.tensor([known.get(label, 0) for label in labels[: len(own)]])


def _user_labels(data: StoredDataset) -> ItemTable:
    return {
        field: Column(type=data.field2type[field].value, cells=data.field2id_token[field].tolist())
        for field in (data.user_feat.columns if data.user_feat else ())
        if field != data.uid_field and field in data.field2id_token
    }
