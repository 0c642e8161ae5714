"""The part of an update that concerns the item table, and the items that are new."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.item_columns import Column, ItemTable, as_labels, titles_in
from recbole_ext.data.run_filters import RunFilters
from recbole_ext.models.serving import Scorer


class ItemChanges(NamedTuple):
    """`data` and `model` are facts of the manifest. `refused` are the new items that cannot be scored."""

    data: dict[str, Any]
    model: dict[str, Any] | None
    weights: dict[str, Tensor]
    refused: list[str]


def item_table_in(facts: dict[str, Any]) -> ItemTable:
    """The first two formats have only the titles."""
    if facts["item_table"] is None and facts["titles"]:
        return {"title": Column(type="token_seq", cells=facts["titles"])}
    return facts["item_table"] or {}


def item_changes(scorer: Scorer, facts: dict[str, Any], ids: list[str], given: ItemTable) -> ItemChanges:
    """`given` has a cell for each of `ids`."""
    data, count, table = scorer.dataset, scorer.dataset.item_num, item_table_in(facts)
    numbers, filters = scorer.items.look_up(ids)[1].tolist(), RunFilters(data.config)
    known = {number: row for row, number in enumerate(numbers) if number}
    filtered = [field for field in filters.fields if field in given]
    new = {
        ids[row]: row
        for row, number in enumerate(numbers)
        if not number and all(filters.passes(field, given[field]["cells"][row]) for field in filtered)
    }

    def cells_of(rows: Collection[int]) -> dict[str, list[str]]:
        # The ids too, so that there is a column.
        columns = {field: each["cells"] for field, each in given.items()} | {data.iid_field: ids}
        return {field: [cells[row] for row in rows] for field, cells in columns.items()}

    taken, model, weights = dict[str, int](), None, dict[str, Tensor]()
    if new and scorer.scores_by_description:
        shares, names = scorer.neighbour_weights(cells_of(new.values())), list(new)
        scored = np.flatnonzero(np.diff(shares.indptr))
        if taken := {names[place]: new[names[place]] for place in scored}:
            model, weights = scorer.with_items(cells_of(taken.values()), shares[scored])

    added = range(count, count + len(taken))
    row_of = known | dict(zip(added, taken.values(), strict=True))
    table = _merged(table, given, row_of, added.stop, data.config["seq_separator"])
    has_no_event = torch.bincount(data.events[data.iid_field], minlength=count) == 0
    described = [number for number in known if scorer.scores_by_description and has_no_event[number]]
    changed = {
        "items": [*facts["items"], *taken],
        "item_table": table,
        "titles": titles_in(table),
        "added_items": sorted({*facts["added_items"], *added, *described}),
    }
    refused = [name for name in new if name not in taken]
    return ItemChanges(changed, model, weights, refused)


def _merged(
    table: ItemTable, given: ItemTable, row_of: dict[int, int], count: int, separator: str
) -> ItemTable:
    merged = {}
    for field, column in (given | table).items():
        if column["type"] == "token" and field in given and given[field]["type"] == "token_seq":
            column = as_labels(column, separator)
        cells = column["cells"] if field in table else []
        cells = cells + [""] * (count - len(cells))
        for item, row in row_of.items() if field in given else ():
            cells[item] = given[field]["cells"][row] or cells[item]
        merged[field] = Column(type=column["type"], cells=cells)
    return merged
