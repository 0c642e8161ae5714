"""The items that users have met in rows that are no events: filtered rows, and rows that say no."""

from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.common.errors import DataError
from recbole_ext.common.ragged import spans
from recbole_ext.data.converted import DECLINED, EVENT, WEIGHT
from recbole_ext.data.files import atomic
from recbole_ext.data.files.atomic_rows import read_named, read_whole
from recbole_ext.data.sources.returns import COLUMNS, are_returns, settled_keys

from recbole.data.interaction import Interaction

_USERS, _ITEMS = "passed.user", "passed.item"
SETTLED = "passed.returns"


class PassedOver:
    """Users are kept as hashes of their ids, since the model need not know them."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        nothing = torch.zeros(0, dtype=torch.long)
        self._users, self._items = tensors.get(_USERS, nothing), tensors.get(_ITEMS, nothing)

    def of(self, users: Iterable[str]) -> tuple[Tensor, Tensor]:
        """Places among `users`, and the item of each."""
        if not len(self._users):
            return self._users, self._items
        hashes = _hashes(users)
        first, end = (torch.searchsorted(self._users, hashes, right=right) for right in (False, True))
        owners, places = spans(first, end - first)
        return owners, self._items[places]

    def tensors_with(self, users: Iterable[str], items: Tensor) -> dict[str, Tensor]:
        if not len(items):
            return {}
        codes, names = pd.factorize(np.array(list(users), object))
        hashes, items = torch.cat([self._users, _hashes(names)[codes]]), torch.cat([self._items, items])
        pairs = pd.DataFrame({_USERS: hashes.numpy(), _ITEMS: items.numpy()})
        pairs = pairs.drop_duplicates().sort_values(_USERS, kind="stable")
        return {key: torch.tensor(pairs[key].to_numpy()) for key in (_USERS, _ITEMS)}


def _hashes(ids: Iterable[str]) -> Tensor:
    digests = (blake2b(str(each).encode(errors="replace"), digest_size=8).digest() for each in ids)
    return torch.tensor(np.frombuffer(b"".join(digests), "<i8"))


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
    return PassedOver({}).tensors_with(rows[fields[0]][is_other], torch.from_numpy(items[is_other]))


def read_settled(dataset: Any) -> dict[str, Tensor]:
    """The keys of the data's returns, and of their purchases. `update` passes over those rows."""
    config, keys = dataset.config, [getattr(dataset, "settled", np.zeros(0, np.int64))]
    if (path := Path(config["data_path"]) / f"{config['dataset']}{DECLINED}").is_file():
        rows = as_purchases(read_whole(path, config)[0], config)
        keys.append(settled_keys(rows, are_returns(rows)))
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
