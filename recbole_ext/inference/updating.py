"""A saved model with new events, users and items, and no training."""

import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from logging import getLogger
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.common.errors import DataError
from recbole_ext.data.datasets.passed_over import SETTLED, PassedOver
from recbole_ext.data.datasets.stored import StoredDataset, stored_names
from recbole_ext.data.files.item_table import items_in
from recbole_ext.data.ids import Ids, some_of
from recbole_ext.data.item_columns import Column, ItemTable
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.inference.attribute_rows import as_columns, own_ids, read_cells
from recbole_ext.inference.new_events import NewEvents, joined_events, new_events
from recbole_ext.inference.new_items import item_changes, item_table_in
from recbole_ext.models.base import freeze
from recbole_ext.models.recbole_serving import scorer_for
from recbole_ext.models.serving import Additions, Scorer
from recbole_ext.runtime.intake import Intake
from recbole_ext.training import saved_model
from recbole_ext.training.answers import answers_of
from recbole_ext.training.journal import Journal, cells_table, events_table
from recbole_ext.training.model_folder import FORMAT_VERSION, Contents
from recbole_ext.training.saved_model import WEIGHTS
from recbole_ext.training.tombstones import Tombstones


class Counts(NamedTuple):
    events: int = 0
    new_events: int = 0
    cells: int = 0


def updated(
    scorer: Scorer, contents: Contents, events: Any, items: Any, users: Any, options: ValueOptions
) -> tuple[Contents, Scorer, Counts]:
    """The three tables are DataFrames, or tables that a command has opened."""
    data, name = scorer.dataset, uuid4().hex[:16]
    intake, about = Intake(scorer), {"update": name, "at": time.time()}
    rows = events_table() if events is None else _events(scorer, intake, events, options)
    cells = [] if items is None else [_item_cells(scorer, contents, items, options)]
    if users is not None:
        known = _user_labels(data)
        cells.append(read_cells(users, "user", scorer.users, known, options, data.config))
        if not cells[-1].field.isin(known).any():
            getLogger().warning(f"This {data.config['model']} model reads no column of users. Leave it out.")
    given = Journal([name], rows.assign(**about), pd.concat(cells or [cells_table()]).assign(**about))

    given = Tombstones.of(contents.manifest).without_their_rows(given)
    journal = Journal.of(contents)
    keys = journal.settled
    given = given.without_settled(np.append(keys, contents.tensors.get(SETTLED, keys)))
    fresh, fresh_scorer, new = _applied(scorer, intake, contents, given, True)
    news = given._replace(events=new.given[~new.given.is_known][rows.columns]) if new else given
    fresh = (journal.joined(news) if news.has_rows else journal).stored_in(fresh)
    changed = (given.cells.field != "") & (given.cells.cell != given.cells.before)
    return fresh, fresh_scorer, Counts(len(rows), len(new.rows) if new else 0, int(changed.sum()))


def with_updates(
    scorer: Scorer, contents: Contents, others: Journal, trained_on: Collection[str] = ()
) -> tuple[Contents, Scorer]:
    """The model with the updates of `others` that it lacks. Those it was `trained_on` cancel nothing."""
    own = Journal.of(contents)
    journal = own.joined(others)
    missing = journal.only(set(others.updates) - set(own.updates))
    missing = missing.as_spent(trained_on)
    if missing.has_rows:
        contents, scorer, _ = _applied(scorer, Intake(scorer), contents, missing, False)
    return journal.stored_in(contents), scorer


def _events(scorer: Scorer, intake: Intake, given: Any, options: ValueOptions) -> pd.DataFrame:
    rows = intake.events(given, options)
    for column, ids in (("user_id", scorer.users), ("item_id", scorer.items)):
        rows[column] = pd.Series(own_ids(ids, rows[column].tolist()), dtype=object)
    return events_table(
        **rows, corrects=False, tick=intake.clock.tick, is_timed=rows.time.notna() & scorer.dataset.has_times
    )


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
    scorer: Scorer, intake: Intake, contents: Contents, journal: Journal, warns: bool
) -> tuple[Contents, Scorer, NewEvents | None]:
    manifest, tensors = dict(contents.manifest), dict(contents.tensors)
    manifest["format_version"] = FORMAT_VERSION
    facts, weights, refused = dict(manifest["data"]), dict[str, Tensor](), list[str]()
    if (described := as_columns(journal.cells, "item"))[0]:
        changes = item_changes(scorer, facts, *described)
        facts, weights, refused = facts | changes.data, changes.weights, changes.refused
        manifest["model"] = changes.model or manifest["model"]
    all_items = Ids(np.array(facts["items"], dtype=object), "item", "")
    new = new_events(scorer, intake, all_items, journal.events) if len(journal.events) else None
    if warns:
        _warn_of_refused(scorer, refused, new)
    if new:
        met = new.given[~new.given.is_taken & (new.given["item"] > 0)]
        tensors |= PassedOver(tensors).tensors_with(met.user_id, torch.tensor(met["item"].to_numpy()))
    if new and new.users:
        facts["users"] = [*facts["users"], *new.users]
        weights |= scorer.with_users(len(new.users))
    grown = new if new and (len(new.rows) or len(new.returns)) else None
    if grown or weights:
        names = {field: f"events.{name}" for name, field in stored_names(scorer.dataset.config).items()}
        for field, column in joined_events(scorer, grown).interaction.items():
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
            for row in (numbers >= data.user_num).nonzero().squeeze(1).tolist():
                labels = cells[row].split(data.config["seq_separator"]) if table.dim() > 1 else [cells[row]]
                own = table[numbers[row]].view(-1).zero_()
                own[: len(labels)] = torch.tensor([known.get(label, 0) for label in labels[: len(own)]])


def _user_labels(data: StoredDataset) -> ItemTable:
    return {
        field: Column(type=data.field2type[field].value, cells=data.field2id_token[field].tolist())
        for field in (data.user_feat.columns if data.user_feat else ())
        if field != data.uid_field and field in data.field2id_token
    }


def _warn_of_refused(scorer: Scorer, described: list[str], new: NewEvents | None) -> None:
    name, sentences = scorer.dataset.config["model"], []
    rows = new.given[new.given.is_positive & ~new.given.is_taken] if new else events_table(item=[])
    if items := list(dict.fromkeys([*described, *rows.item_id[rows["item"] == 0]])):
        sentences.append(
            f"{name} cannot score new items that items does not describe, or that share no attribute or "
            f"word with the trained ones: {some_of(items)}."
            if scorer.scores_by_description
            else f"This {name} model cannot score new items: {some_of(items)}."
        )
    if users := list(dict.fromkeys(rows.user_id[rows["item"] > 0])):
        sentences.append(f"This {name} model cannot score new users: {some_of(users)}.")
    if sentences:
        events = f", with their events ({len(rows):,})" if len(rows) else ""
        getLogger().warning(f"{' '.join(sentences)} They are kept for the next refit{events}.")
