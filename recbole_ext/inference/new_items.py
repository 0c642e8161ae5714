"""The part of an update that concerns the item table, and the items that are new."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.item_table import Column, ItemTable, titles_in
from recbole_ext.inference.attribute_rows import read_rows
from recbole_ext.models.serving import Scorer
from recbole_ext.sources.values import without_point


class ItemChanges(NamedTuple):
    """`data` and `model` are facts of the manifest. `refused` are the new items that cannot be scored."""

    data: dict[str, Any]
    model: dict[str, Any] | None
    weights: dict[str, Tensor]
    refused: list[str]


def item_changes(scorer: Scorer, facts: dict[str, Any], frame: Any) -> ItemChanges:
    data, count = scorer.dataset, scorer.dataset.item_num
    table: ItemTable = facts["item_table"] or {}
    if facts["item_table"] is None and facts["titles"]:
        table = {"title": Column(type="token_seq", cells=facts["titles"])}
    column, given = read_rows(frame, "item", data.iid_field, table, data.config["seq_separator"])
    ids, numbers = scorer.items.look_up(column)
    scorer.items.check_new(column[numbers.numpy() == 0])
    # As in a conversion, an item's first row counts.
    firsts: dict[int | str, int] = {}
    for row, (text, number) in enumerate(zip(ids, numbers.tolist(), strict=True)):
        firsts.setdefault(number or without_point(text), row)
    known = {key: row for key, row in firsts.items() if isinstance(key, int)}
    new = {key: row for key, row in firsts.items() if isinstance(key, str)}

    def cells_of(rows: Iterable[int]) -> dict[str, list[str]]:
        # The ids too, so that there is a column.
        columns = {field: each["cells"] for field, each in given.items()} | {data.iid_field: ids}
        return {field: [cells[row] for row in rows] for field, cells in columns.items()}

    shares = scorer.lenders(cells_of(list(new.values()))) if new and scorer.scores_by_description else None
    scored = np.flatnonzero(np.diff(shares.indptr)) if shares is not None else np.zeros(0, int)
    names = list(new)
    taken = {names[place]: new[names[place]] for place in scored}
    model, weights = None, dict[str, Tensor]()
    if shares is not None and taken:
        model, weights = scorer.with_items(cells_of(list(taken.values())), shares[scored])

    added = range(count, count + len(taken))
    table = _merged(table, given, known | dict(zip(added, taken.values(), strict=True)), added.stop)
    has_no_event = torch.bincount(data.events[data.iid_field], minlength=count) == 0
    described = [number for number in known if scorer.scores_by_description and has_no_event[number]]
    changed = {
        "items": [*facts["items"], *taken],
        "item_table": table,
        "titles": titles_in(table),
        "updated_columns": sorted({*facts["updated_columns"], *given}),
        "added_items": sorted({*facts["added_items"], *added, *described}),
    }
    refused = [name for name in new if name not in taken]
    return ItemChanges(changed, model, weights, refused)


def _merged(table: ItemTable, given: ItemTable, row_of: dict[int, int], count: int) -> ItemTable:
    merged = {}
    for field, column in (given | table).items():
        cells = table[field]["cells"] if field in table else []
        cells = cells + [""] * (count - len(cells))
        for item, row in row_of.items() if field in given else ():
            cells[item] = given[field]["cells"][row] or cells[item]
        merged[field] = Column(type=column["type"], cells=cells)
    return merged
