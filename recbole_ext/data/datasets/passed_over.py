"""The items that users have met in rows that are no events: filtered rows, and rows that say no."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.common.errors import DataError
from recbole_ext.data.converted import DECLINED, EVENT, WEIGHT
from recbole_ext.data.files import atomic
from recbole_ext.data.files.atomic_rows import read_named, read_whole
from recbole_ext.data.passed_pairs import ITEMS, SETTLED, USERS, hashes_of
from recbole_ext.data.sources.returns import COLUMNS, are_returns, settled_keys

from recbole.data.interaction import Interaction

# In a refit's copy of the data, this file has the keys of the purchases that later returns have reached.
CANCELLED = "cancelled.npy"


def with_passed_over(tensors: dict[str, Tensor], users: Iterable[str], items: Tensor) -> dict[str, Tensor]:
    """The two tensors of `PassedOver`, with these further pairs."""
    if not len(items):
        return {}
    codes, names = pd.factorize(np.array(list(users), object))
    pairs = pd.DataFrame({USERS: hashes_of(names)[codes], ITEMS: items.numpy()})
    if USERS in tensors:
        pairs = pd.concat([pd.DataFrame({key: tensors[key].numpy() for key in pairs}), pairs])
    pairs = pairs.drop_duplicates().sort_values(USERS, kind="stable")
    return {key: torch.tensor(pairs[key].to_numpy()) for key in (USERS, ITEMS)}


def read_passed_over(dataset: Any, events: Interaction) -> dict[str, Tensor]:
    """The pairs of the data set's files that are not among the run's `events`."""
    config = dataset.config
    paths = [path for path in atomic.interaction_files(config) if path.is_file()]
    if sum(_lines_in(path) - 1 for path in paths) == len(events):
        paths = []
    paths += [Path(config["data_path"]) / f"{config['dataset']}{DECLINED}"]
    fields, tables = [dataset.uid_field, dataset.iid_field], []
    for path in filter(Path.is_file, paths):
        # RecBole's own reader takes files that ours refuses.
        with suppress(DataError):
            types = atomic.read_header(path, config)
            if all(types.get(field) == "token" for field in fields):
                tables.append(read_named(path, config, dict.fromkeys(fields, "token")))
    if not tables:
        return {}
    rows = pd.concat(tables).dropna()
    users, items = (
        1 + pd.Index(dataset.field2id_token[field][1:], dtype=object).get_indexer(rows[field])
        for field in fields
    )
    known = events[fields[0]] * dataset.item_num + events[fields[1]]
    is_other = (items > 0) & ~pd.Index(users * dataset.item_num + items).isin(known.numpy())
    return with_passed_over({}, rows[fields[0]][is_other], torch.from_numpy(items[is_other]))


def read_settled(dataset: Any) -> dict[str, Tensor]:
    """The keys of the data's returns, and of their purchases. `update` passes over those rows."""
    config, keys = dataset.config, [getattr(dataset, "settled", np.zeros(0, np.int64))]
    if (path := Path(config["data_path"]) / f"{config['dataset']}{DECLINED}").is_file():
        rows = as_purchases(read_whole(path, config)[0], config)
        keys.append(settled_keys(rows, are_returns(rows)))
    if (path := path.with_name(CANCELLED)).is_file():
        keys.append(np.load(path))
    return {SETTLED: torch.from_numpy(found)} if len(found := np.concatenate(keys)) else {}


def as_purchases(rows: pd.DataFrame, config: Any) -> pd.DataFrame:
    """An atomic file's rows, with the columns by which returns are matched."""
    ids = (config[f"{key}_FIELD"] for key in ("USER_ID", "ITEM_ID", "TIME"))
    fields = zip(COLUMNS, [*ids, config["WEIGHT_FIELD"] or WEIGHT, EVENT], strict=True)
    table = pd.DataFrame({name: rows.get(field, np.nan) for name, field in fields})
    return table.assign(amount=pd.to_numeric(table["amount"], errors="coerce"))


def _lines_in(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in file)
