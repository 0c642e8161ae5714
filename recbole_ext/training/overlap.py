"""Whether a refit's data are still those of an earlier model."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_ext.common.errors import DataError
from recbole_ext.data.files.item_table import items_in
from recbole_ext.data.ids import REMOVED
from recbole_ext.data.item_columns import ItemTable
from recbole_ext.training.journal import Journal
from recbole_ext.training.model_folder import Contents
from recbole_ext.training.tombstones import Tombstones

from recbole.config import Config

_LEAST_SHARE = 0.5


def what_is_lacking(earlier: Contents | None, dataset: Any, removed: Tombstones) -> str | None:
    """Words such as "have only 9 of the 200 users", if the data lack most of what the model knows."""
    if earlier is None:
        return None
    facts, numbers = earlier.manifest["data"], []
    has_left = ~np.isnan(removed.removed_at(facts["users"]))
    is_withdrawn = pd.Index(facts["items"], dtype=object).isin(removed.items)
    is_withdrawn |= [item.startswith(REMOVED) for item in facts["items"]]
    events = {side: earlier.tensors[f"events.{side}"].numpy() for side in ("user", "item")}
    is_expected = ~(has_left[events["user"]] | is_withdrawn[events["item"]])
    for side, field in (("user", dataset.uid_field), ("item", dataset.iid_field)):
        # The first id is RecBole's padding, whose name a user may have too.
        now = pd.Index(dataset.field2id_token[field][1:], dtype=object)
        then = pd.Index(facts[f"{side}s"], dtype=object)
        numbers.append(1 + now.get_indexer(then)[events[side][is_expected]])
    users, items = (np.asarray(dataset.inter_feat[field]) for field in (dataset.uid_field, dataset.iid_field))
    earlier_users = events["user"][is_expected]
    of_users = pd.Series(pd.Index(numbers[0]).isin(users)).groupby(earlier_users).first().to_numpy()
    pairs = pd.Index(numbers[0] * dataset.item_num + numbers[1])
    of_events = pairs.isin(users * dataset.item_num + items)
    of_cells = _remaining_cells(earlier, dataset.config, removed.items)
    for name, remain in (("users", of_users), ("events", of_events), ("cells of the item table", of_cells)):
        if len(remain) and remain.mean() < _LEAST_SHARE:
            return f"have only {remain.sum():,} of the {len(remain):,} {name}"
    return None


def _remaining_cells(earlier: Contents, config: Config, removed: list[str]) -> np.ndarray:
    """For each filled cell that the model has from its item file, whether the file still fills it."""
    facts, now, cells = earlier.manifest["data"], ItemTable(), Journal.of(earlier).cells
    with suppress(DataError):
        now = items_in(Path(config["data_path"], f"{config['dataset']}.item"), config, facts["items"])
    remain: list[bool] = []
    for field, column in (facts["item_table"] or {}).items():
        others = {*removed, *cells["id"][(cells["kind"] == "item") & (cells.field == field)]}
        filled = now[field]["cells"] if field in now else [""] * len(facts["items"])
        rows = zip(facts["items"], column["cells"], filled, strict=True)
        remain += [bool(cell) for item, then, cell in rows if then and item not in others]
    return np.array(remain, bool)
