"""The rows of a run as plain tensors, and a data set that models can be built from again."""

from collections.abc import Sequence
from logging import getLogger
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.datasets.cross_domain import source_config
from recbole_ext.data.datasets.history import HistoryDataset
from recbole_ext.data.datasets.next_item import NextItemDataset
from recbole_ext.data.datasets.rating_scale import RatingScale
from recbole_ext.data.files import atomic
from recbole_ext.data.files.atomic_rows import read_table
from recbole_ext.data.rows import ROW_NUMBER, take
from recbole_ext.errors import DataError
from recbole_ext.ragged import firsts_of, spans

from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.utils import FeatureType

# Which part of the split an event is in. Events that are only history count as VALID.
PART = "part_of_split"
TRAIN, VALID, TEST = range(3)

_TITLE_FIELDS = ("title", "movie_title", "name")


def snapshot(parts: Sequence[Any]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """What JSON can hold of the three parts, and the rest."""
    train = parts[TRAIN]
    facts, tensors = _snapshot_of(train, _events_by_user(parts), "events")
    facts |= {
        "seconds_per_tick": train.seconds_per_tick,
        "tests_next_item": isinstance(train, NextItemDataset),
    }
    if hasattr(train, "scale"):
        facts["scale"] = [train.scale.lowest, train.scale.highest]
    if (source := getattr(train, "source", None)) is not None:
        facts["source"], of_source = _snapshot_of(source, source.inter_feat, "source")
        tensors |= of_source | {"source.user": train.source_users}
        del facts["source"]["users"]
    return facts, tensors


def _columns(dataset: Any) -> dict[str, str]:
    """The stored name of each field."""
    fields = dataset.uid_field, dataset.iid_field, dataset.rating_field, dataset.time_field, ROW_NUMBER, PART
    return dict(zip(("user", "item", "rating", "time", "row", "part"), fields, strict=True))


def _snapshot_of(dataset: Any, rows: Interaction, prefix: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    users, items = (
        dataset.field2id_token[field].tolist() for field in (dataset.uid_field, dataset.iid_field)
    )
    tensors = {f"{prefix}.{name}": rows[field] for name, field in _columns(dataset).items() if field in rows}
    return {"users": users, "items": items, "titles": _titles(dataset, items)}, tensors


def _events_by_user(parts: Sequence[Any]) -> Interaction:
    train, user = parts[TRAIN], parts[TRAIN].uid_field
    if isinstance(train, HistoryDataset):
        lengths = train.starts.diff()
        trained, tested = (
            rows[user].bincount(minlength=len(lengths))
            for rows in (train.training_events(), parts[TEST].inter_feat)
        )
        owner, place = spans(torch.zeros_like(lengths), lengths)
        part = (place >= trained[owner]).byte() + (place >= (lengths - tested)[owner]).byte()
        return Interaction({**train.events.interaction, PART: part})
    tables = {number: part.inter_feat for number, part in enumerate(parts) if part is not None}
    fields = [field for field in _columns(train).values() if field in train.inter_feat]
    rows = Interaction({field: torch.cat([table[field] for table in tables.values()]) for field in fields})
    rows[PART] = torch.cat(
        [torch.full((len(table),), number, dtype=torch.uint8) for number, table in tables.items()]
    )
    return take(rows, rows[user].argsort(stable=True))


def _titles(dataset: Any, items: list[str]) -> list[str] | None:
    path = Path(dataset.dataset_path) / f"{dataset.dataset_name}.item"
    if not path.is_file():
        return None
    try:
        types = atomic.read_header(path, dataset.config)
        field = next((field for field in _TITLE_FIELDS if types.get(field, "").startswith("token")), None)
        if field is None or dataset.iid_field not in types:
            return None
        columns = [f"{name}:{types[name]}" for name in (dataset.iid_field, field)]
        table = read_table(path, dataset.config, columns, set()).drop_duplicates(columns[0])
    except DataError as error:
        getLogger().warning(f"The saved model will have no titles. {error}")
        return None
    return table.set_index(columns[0])[columns[1]].reindex(items).fillna("").tolist()


class StoredDataset(HistoryDataset):
    """Stands for the training part. `events` has the rows of all parts, by user."""

    user_feat = item_feat = None
    source: Self | None = None
    titles: list[str] | None
    # Whether a test event had all earlier events as its history, or only those of the earlier parts.
    tests_next_item: bool
    # What models would otherwise read from files.
    model_facts: dict[str, Any]
    weights: dict[str, Tensor]

    def __init__(
        self, config: Config, facts: dict[str, Any], tensors: dict[str, Tensor], prefix: str
    ) -> None:
        self.config, self.logger, self.titles = config, getLogger(), facts["titles"]
        self._get_field_from_config()
        ids = {self.uid_field: facts.get("users", []), self.iid_field: facts["items"]}
        self.field2type = dict.fromkeys(ids, FeatureType.TOKEN)
        self.field2id_token = {field: np.array(tokens, dtype=object) for field, tokens in ids.items()}
        columns = {field: f"{prefix}.{name}" for name, field in _columns(self).items()}
        self.events = Interaction({field: tensors[key] for field, key in columns.items() if key in tensors})
        self.inter_feat = self.events

    @classmethod
    def restore(cls, config: Config, facts: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        # `Dataset(config)` would build the class that reads files.
        dataset = object.__new__(cls)
        cls.__init__(dataset, config, facts, tensors, "events")
        events = dataset.events
        counts = events[dataset.uid_field].bincount(minlength=dataset.user_num)
        dataset.starts = torch.cat([firsts_of(counts), counts.sum().unsqueeze(0)])
        dataset.inter_feat = dataset.split_rows = take(events, events[PART] == TRAIN)
        valid = take(events, events[PART] == VALID)
        dataset.later_history = valid if dataset.is_split_by_time and len(valid) else None
        dataset.seconds_per_tick, dataset.tests_next_item = (
            facts["seconds_per_tick"],
            facts["tests_next_item"],
        )
        dataset.item_list_length_field = config["ITEM_LIST_LENGTH_FIELD"]
        if "scale" in facts:
            dataset.scale = RatingScale(*facts["scale"])
        if "source" in facts:
            dataset.source, dataset.source_users = object.__new__(cls), tensors["source.user"]
            cls.__init__(dataset.source, source_config(config), facts["source"], tensors, "source")
        return dataset
