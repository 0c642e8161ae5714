"""A saved model with new events, users and items, and no training."""

from collections import defaultdict
from logging import getLogger
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.datasets.stored import StoredDataset, stored_names
from recbole_ext.data.ids import Ids, some_of
from recbole_ext.data.item_table import Column
from recbole_ext.inference.attribute_rows import read_rows
from recbole_ext.inference.new_events import NewEvents, joined_events, new_events
from recbole_ext.inference.new_items import item_changes
from recbole_ext.models.base import freeze
from recbole_ext.models.recbole_serving import scorer_for
from recbole_ext.models.serving import Additions, Scorer
from recbole_ext.training import saved_model
from recbole_ext.training.model_folder import FORMAT_VERSION, Contents
from recbole_ext.training.saved_model import WEIGHTS


def updated(
    scorer: Scorer, contents: Contents, events: Any, items: Any, users: Any
) -> tuple[Contents, Scorer]:
    manifest, tensors = dict(contents.manifest), dict(contents.tensors)
    manifest["format_version"] = FORMAT_VERSION
    facts, weights, refused = dict(manifest["data"]), dict[str, Tensor](), list[str]()
    if items is not None:
        changes = item_changes(scorer, facts, items)
        facts, weights, refused = facts | changes.data, changes.weights, changes.refused
        manifest["model"] = changes.model or manifest["model"]
    all_items = Ids(np.array(facts["items"], dtype=object), "item", "")
    new = None if events is None else new_events(scorer, all_items, events)
    _warn_of_refused(scorer, refused, new)
    if new and new.users:
        facts["users"] = [*facts["users"], *new.users]
        weights |= scorer.with_users(len(new.users))
    new = new if new and len(new.rows) else None
    if new or weights:
        tensors |= _stored_events(scorer, new)
        manifest["origin"] = "update"
    _grow_fields(scorer.dataset, facts, tensors, users)

    manifest["data"] = facts
    tensors |= {WEIGHTS + name: weight for name, weight in weights.items()}
    model, data = saved_model.build(Contents(manifest, tensors), grows=True)
    fresh = scorer_for(model, data)
    if new:
        reviews = defaultdict(list)
        for user, review in zip(new.rows[data.uid_field].tolist(), new.reviews, strict=True):
            reviews[user].append(review)
        fresh.absorb(Additions(new.rows[data.uid_field].unique(), reviews, scorer))
        # What it has worked out from the earlier weights is forgotten.
        freeze(model)
    return Contents(manifest, tensors | saved_model.weights_of(model)), fresh


def _stored_events(scorer: Scorer, new: NewEvents | None) -> dict[str, Tensor]:
    events, data = joined_events(scorer, new.rows if new else None), scorer.dataset
    names = {field: f"events.{name}" for name, field in stored_names(data.config).items()}
    return {names.get(field, f"row_feat.{field}"): column for field, column in events.interaction.items()}


def _grow_fields(data: StoredDataset, facts: dict[str, Any], tensors: dict[str, Tensor], users: Any) -> None:
    """New users and items get blank fields, and new users the labels that the table `users` gives them."""
    given = None if users is None else _user_rows(data, users)
    if "fields" not in facts:
        return
    sides = {"user_feat.": (data.uid_field, facts["users"]), "item_feat.": (data.iid_field, facts["items"])}
    for prefix, (id_field, ids) in sides.items():
        facts["fields"] = facts["fields"] | {id_field: facts["fields"][id_field] | {"size": len(ids)}}
        for name, old in [(name, old) for name, old in tensors.items() if name.startswith(prefix)]:
            blank = old.new_zeros(len(ids) - len(old), *old.shape[1:])
            tensors[name] = torch.arange(len(ids)) if name == prefix + id_field else torch.cat([old, blank])
    if given:
        numbers = Ids(np.array(facts["users"], dtype=object), "user", "").look_up(given[0])[1]
        for field, cells in given[1].items():
            table, known = tensors[f"user_feat.{field}"], data.field2token_id[field]
            for row in reversed((numbers >= data.user_num).nonzero().squeeze(1).tolist()):
                labels = cells[row].split(data.config["seq_separator"]) if table.dim() > 1 else [cells[row]]
                own = table[numbers[row]].view(-1).zero_()
                own[: len(labels)] = torch.tensor([known.get(label, 0) for label in labels[: len(own)]])


def _user_rows(data: StoredDataset, users: Any) -> tuple[Any, dict[str, list[str]]]:
    fields = [
        field for field in (data.user_feat.columns if data.user_feat else ()) if field != data.uid_field
    ]
    known = {
        field: Column(type=data.field2type[field].value, cells=data.field2id_token[field].tolist())
        for field in fields
        if field in data.field2id_token
    }
    ids, table = read_rows(users, "user", data.uid_field, known, data.config["seq_separator"])
    if not known.keys() & table.keys():
        getLogger().warning(f"This {data.config['model']} model reads no column of users. Leave it out.")
    return ids, {field: column["cells"] for field, column in table.items() if field in known}


def _warn_of_refused(scorer: Scorer, described: list[str], new: NewEvents | None) -> None:
    name, sentences = scorer.dataset.config["model"], []
    if items := list(dict.fromkeys([*described, *(new.refused_items if new else ())])):
        sentences.append(
            f"{name} cannot score new items that items does not describe, or that share no attribute or "
            f"word with the trained ones: {some_of(items)}."
            if scorer.scores_by_description
            else f"This {name} model cannot score new items: {some_of(items)}."
        )
    if new and new.refused_users:
        sentences.append(f"This {name} model cannot score new users: {some_of(new.refused_users)}.")
    if sentences:
        rows = f", with their events ({new.refused_rows:,})" if new and new.refused_rows else ""
        getLogger().warning(
            f"{' '.join(sentences)} They are left out{rows}. "
            "A refit takes in those that have events in the data."
        )
