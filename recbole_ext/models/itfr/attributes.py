"""Items' attributes, read apart from RecBole's loading so that they change neither split nor candidates."""

from collections import Counter
from dataclasses import dataclass
from hashlib import sha256
from logging import getLogger
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_ext.common.errors import DataError, suggest
from recbole_ext.data.files import atomic
from recbole_ext.data.files.atomic_rows import read_by_item
from recbole_ext.data.files.listed import LISTED
from recbole_ext.data.text.tokens import words_of

from recbole.config import Config
from recbole.data.dataset import Dataset

Kind = Literal["category", "categories", "number", "text"]

MOST_VALUES = 256


@dataclass(frozen=True)
class Attribute:
    """`values` has a list for each of RecBole's item numbers. It is empty where the attribute is missing."""

    name: str
    kind: Kind
    values: list[list]


def read_attributes(
    dataset: Dataset, selected: list[str] | None, text: list[str] | None, training_items: np.ndarray
) -> list[Attribute]:
    """`selected` and `text` name fields. None leaves the choice to the data."""
    config, log = dataset.config, getLogger()
    path = Path(config["data_path"]) / f"{config['dataset']}.item"
    if selected == [] and not text:
        return []
    if selected is None and not text and config[LISTED] and not config[LISTED].get("item"):
        log.info(f"load_col lists no item file, so {config['model']} runs without attributes.")
        return []
    if not path.is_file():
        for field in [*(selected or []), *(text or [])]:
            raise DataError(f"The attribute {field!r} is named, but there is no item file {path}.")
        log.warning(f"There is no item file {path}, so {config['model']} runs without attributes.")
        return []

    types = atomic.read_header(path, config)
    fields = _choose_fields(path, types, config, selected, text or [])
    wanted = {field: types[field] for field in (dataset.iid_field, *fields)}
    table = read_by_item(path, wanted, dataset, "Make them agree, or set selected_features to [].")
    attributes = []
    for field in fields:
        cells, is_list = table[field].fillna("").tolist(), types[field].endswith("_seq")
        values = [_split(cell, config["seq_separator"] if is_list else None) for cell in cells]
        kind: Kind = "categories" if is_list else "category"
        if types[field].startswith("float"):
            kind, values = "number", _numbers(path, field, values)
        elif _is_text([values[item] for item in training_items]) if text is None else field in text:
            kind, values = "text", [words_of(cell) for cell in cells]
        if kind != "number":
            values = [item_values[:MOST_VALUES] for item_values in values]
        attributes.append(Attribute(field, kind, values))
    found = ", ".join(f"{attribute.name} ({attribute.kind})" for attribute in attributes)
    log.info(f"Item attributes from {path.name}: {found or 'none'}.")
    return attributes


def with_cells(attribute: Attribute, cells: list[str], separator: str) -> Attribute:
    """With further items, whose cells are spelt as in an atomic file."""
    values: list[list]
    if attribute.kind == "text":
        values = [words_of(cell) for cell in cells]
    else:
        values = [_split(cell, None if attribute.kind == "category" else separator) for cell in cells]
    if attribute.kind == "number":
        width = max(1, *map(len, attribute.values))
        values = [list(map(float, numbers[:width])) for numbers in values]
    return Attribute(attribute.name, attribute.kind, attribute.values + [bag[:MOST_VALUES] for bag in values])


def digest_of(attributes: list[Attribute]) -> Tensor:
    content = repr([(attribute.kind, attribute.values) for attribute in attributes])
    return torch.tensor(list(sha256(content.encode()).digest()), dtype=torch.uint8)


def _choose_fields(
    path: Path, types: dict[str, str], config: Config, selected: list[str] | None, text: list[str]
) -> list[str]:
    item = config["ITEM_ID_FIELD"]
    if item not in types:
        raise DataError(f"{path} has no field {item!r}, which ITEM_ID_FIELD names. {suggest(item, types)}")
    present = [field for field in types if field != item]
    key = "selected_features"
    if selected is None:
        loaded = (config["load_col"] or {}).get("item") or ([] if config[LISTED] else "*")
        unloaded = [item, *((config["unload_col"] or {}).get("item") or [])]
        key = "load_col"
        selected = [field for field in (present if loaded == "*" else loaded) if field not in unloaded]
    for named_by, fields in ((key, selected), ("text_features", text)):
        for field in fields:
            if field not in present:
                sentences = [
                    f"{path} has no attribute {field!r}, which {named_by} names.",
                    suggest(field, present, list_all=False),
                    f"Its attributes are: {', '.join(present) or 'none'}.",
                ]
                raise DataError(" ".join(filter(None, sentences)))
    for field in text:
        if types[field].startswith("float"):
            raise DataError(f"{field} holds numbers in {path}. Take it out of text_features.")
    return list(dict.fromkeys([*selected, *text]))


def _split(cell: str | float, separator: str | None) -> list:
    if separator is None:
        return [] if cell == "" else [cell]
    return [value for part in str(cell).split(separator) if (value := part.strip())]


def _numbers(path: Path, field: str, values: list[list]) -> list[list]:
    try:
        return [np.asarray_chkfinite(item_values, dtype=float).tolist() for item_values in values]
    except ValueError as error:
        raise DataError(f"{path}: {field} must hold numbers, split by seq_separator ({error}).") from None


def _is_text(values: list[list[str]]) -> bool:
    """In running text, a large share of the distinct words occur just once. Categories recur."""
    filled = [item_values for item_values in values if item_values]
    counts = Counter(value for item_values in filled for value in set(item_values))
    words = sum(len(value.split()) for item_values in filled for value in item_values)
    once = sum(count == 1 for count in counts.values())
    return words > 1.5 * len(filled) and once > max(len(counts) / 3, len(filled) / 4)


def feature_counts(attribute: Attribute, training_items: np.ndarray) -> sparse.csr_array:
    """Items by the values that training items have."""
    known = sorted({value for item in training_items for value in attribute.values[item]})
    column = {value: number for number, value in enumerate(known)}
    bags = [sorted({column[value] for value in bag if value in column}) for bag in attribute.values]
    columns, starts = [number for bag in bags for number in bag], np.cumsum([0, *map(len, bags)])
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), (len(bags), len(known) + 1))


def label_counts(attributes: list[Attribute], trained: np.ndarray) -> list[sparse.csr_array]:
    """The `feature_counts` of the attributes that are labels or words."""
    return [feature_counts(each, trained) for each in attributes if each.kind != "number"]
