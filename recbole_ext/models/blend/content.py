"""What a blend reads of the items: the labels and words of the item file, and the training reviews."""

from logging import getLogger
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from recbole_ext.common.errors import DataError, SettingError, suggest
from recbole_ext.data.datasets.snapshot import training_events
from recbole_ext.data.files import atomic
from recbole_ext.data.files.atomic_rows import read_named
from recbole_ext.data.files.item_table import items_in
from recbole_ext.data.files.listed import may_read
from recbole_ext.data.item_columns import ItemTable
from recbole_ext.data.sources.columns import text_fields
from recbole_ext.data.text.tokens import words_of
from recbole_ext.ranking.features import damped_counts

from recbole.config import Config

_REVIEW = "review"
_CHARACTERS_A_CELL, _CHARACTERS_A_REVIEW, _REVIEWS_AN_ITEM = 20_000, 500, 12


def read_features(dataset: Any) -> list[sparse.csr_array]:
    """Counts with a row for each item: one matrix for each column, and one for the reviews."""
    config, items = dataset.config, dataset.field2id_token[dataset.iid_field].tolist()
    try:
        table = items_in(Path(dataset.dataset_path) / f"{dataset.dataset_name}.item", config, items)
        columns = {field: table[field] for field in described_by(table, config)}
        if reviews := _training_reviews(dataset, items, table):
            columns["text of the reviews"] = {"type": "text", "cells": reviews}
    except DataError as error:
        getLogger().warning(f"The blend will not read the items' labels and text. {error}")
        return []
    getLogger().info(f"The blend knows items by: {', '.join(columns) or 'their users alone'}.")
    return counts_in(columns, config)


def described_by(table: ItemTable, config: Config) -> list[str]:
    """The columns of labels or words, less those that `load_col` or `unload_col` leave out."""
    loaded, unloaded = ((config[key] or {}).get("item") for key in ("load_col", "unload_col"))
    return [
        field
        for field, column in table.items()
        if column["type"].startswith("token") and any(column["cells"])
        if (loaded in (None, "*") or field in loaded) and field not in (unloaded or ())
        if may_read(config, "item", field)
    ]


def counts_in(columns: ItemTable, config: Config) -> list[sparse.csr_array]:
    texts, separator, parts = text_fields(columns), config["seq_separator"], []
    for field, column in columns.items():
        cells = (cell[:_CHARACTERS_A_CELL] for cell in column["cells"])
        if field in texts or column["type"] == "text":
            bags = list(map(words_of, cells))
        else:
            is_list = column["type"] == "token_seq"
            bags = [list(filter(None, cell.split(separator) if is_list else [cell])) for cell in cells]
        parts.append(damped_counts(bags))
    return [counts for counts in parts if counts is not None]


def _training_reviews(dataset: Any, items: list[str], table: ItemTable) -> list[str]:
    """Each item's latest reviews. One is left out if it cannot be told from that of a held-out row."""
    config, ids, time = dataset.config, [dataset.uid_field, dataset.iid_field], dataset.time_field
    paths, field = atomic.interaction_files(config), config["text_field"] or _REVIEW
    types, events = atomic.read_header(paths[0], config), training_events(dataset)
    if field not in (_REVIEW, *types, *table):
        raise SettingError(
            f"text_field is {field!r}, which the data lack. {suggest(field, [*types, *table])}"
        )
    unloaded = (config["unload_col"] or {}).get("inter") or ()
    if not types.get(field, "").startswith("token") or field in (*ids, *unloaded):
        return []
    if not may_read(config, "inter", field):
        return []
    trained = pd.DataFrame({name: dataset.field2id_token[name][events[name].numpy()] for name in ids})
    if config["protocol"] and time in events:
        trained[time] = events[time].numpy()
    keys = list(trained.columns)
    rows = pd.concat(
        read_named(path, config, {name: types[name] for name in (*keys, field)}) for path in paths
    )
    in_training = trained.value_counts().reindex(pd.MultiIndex.from_frame(rows[keys])).to_numpy()
    rows = rows[rows.groupby(keys)[field].transform("size").to_numpy() == in_training].dropna()
    latest = rows.sort_values(keys[2:], kind="stable").groupby(ids[1]).tail(_REVIEWS_AN_ITEM)
    joined = latest[field].str[:_CHARACTERS_A_REVIEW].groupby(latest[ids[1]].to_numpy()).agg(" ".join)
    return joined.reindex(items, fill_value="").tolist() if len(joined) else []
