"""From a caller's ids and frames to tensors."""

import re
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.data.datasets.stored import StoredDataset
from recbole_ext.data.ids import Ids
from recbole_ext.errors import DataError
from recbole_ext.sources.columns import column_key, wanted_names
from recbole_ext.sources.options import ValueOptions
from recbole_ext.sources.table import BadValue
from recbole_ext.sources.times import Times
from recbole_ext.sources.values import Numbers, as_text, on_one_line
from recbole_ext.time_units import EARLIEST, LATEST

from recbole.data.interaction import Interaction

# The column by which a history's events are to be sorted.
ORDER = "order_in_history"


def columns_of(frame: Any, dataset: StoredDataset, needed: list[str]) -> dict[str, pd.Series]:
    """By their standard names. A column may also have the name that the run knew, or another usual one."""
    if not isinstance(frame, pd.DataFrame):
        raise DataError(
            f"Give a DataFrame with the columns {', '.join(needed)}, not a {type(frame).__name__}."
        )
    own = (
        dataset.uid_field,
        dataset.iid_field,
        dataset.rating_field,
        dataset.time_field,
        dataset.config["text_field"],
    )
    places = {column_key(name): place for place, name in reversed(list(enumerate(frame.columns)))}
    columns = {}
    for field, known in zip(("user_id", "item_id", "rating", "timestamp", "review"), own, strict=True):
        names = [column_key(field), *[column_key(known)] * bool(known), *wanted_names(field, None)]
        if (name := next((name for name in names if name in places), None)) is not None:
            columns[field] = frame.iloc[:, places[name]]
        elif field in needed:
            present = ", ".join(map(str, frame.columns)) or "none"
            raise DataError(f"The column {field} is missing. There are: {present}. Add it, or rename one.")
    if {"date", "time"} <= places.keys() and column_key(columns["timestamp"].name) == "date":
        columns["timestamp"] = (
            columns["timestamp"].astype(str) + " " + frame.iloc[:, places["time"]].astype(str)
        ).rename(columns["timestamp"].name)
    return columns


def row_fields_of(frame: pd.DataFrame, dataset: StoredDataset) -> dict[str, Tensor]:
    """The frame's columns for the fields of rows that the model reads. An unknown token counts as none."""
    config, columns = dataset.config, {}
    for field in (field for field in dataset.row_fields if field in frame):
        stored, texts = dataset.events[field], frame[field].map(as_text)
        if not stored.is_floating_point():
            known, width = dataset.field2token_id[field], stored[0].numel()
            split = (text.split(config["seq_separator"]) if stored.dim() > 1 else [text] for text in texts)
            numbers = [([known.get(token, 0) for token in tokens] + [0] * width)[:width] for tokens in split]
            columns[field] = torch.tensor(numbers, dtype=torch.long).view(len(frame), *stored.shape[1:])
        elif field in (config["numerical_features"] or []):
            if (
                stored.dim() > 2
                or config["normalize_all"]
                or config["normalize_field"]
                or config["discretization"]
            ):
                raise DataError(
                    f"The run transformed the numbers of {field}, so they cannot be given here. "
                    "Drop that column."
                )
            values = torch.tensor(pd.to_numeric(texts, errors="coerce").to_numpy("float32"))
            columns[field] = torch.stack([values.nan_to_num(), values.isfinite().float()], dim=1)
    return columns


def ticks_of(times: pd.Series, dataset: StoredDataset) -> Tensor:
    """Numbers are in the unit of the training data, and anything else is a date."""
    tick = dataset.seconds_per_tick
    numbers = pd.to_numeric(times.map(as_text), errors="coerce") if times.dtype.kind in "OM" else times
    if numbers.notna().all():
        ticks = numbers.to_numpy("float64")
        is_dated = dataset.has_times and dataset.events[dataset.time_field].min() * tick > EARLIEST
        for odd in ticks[~(np.abs(ticks) * tick < LATEST) | (bool(is_dated) & (ticks * tick < EARLIEST))][:1]:
            raise DataError(
                f"The time {odd:.0f} is not in the unit of the training data. Write it like 2021-03-14."
            )
        return torch.tensor(ticks)
    reader = Times("The table", lambda: iter(times), ValueOptions.given({}))
    try:
        return torch.tensor(_each(times, reader.seconds), dtype=torch.float64) / tick
    except DataError as error:
        cause = re.split(r"\. (?:Pass|Correct|Use)|, but must", str(error))[0]
        raise DataError(f"{cause.rstrip('.')}. Write times like 2021-03-14 09:26.") from None


def history_of(
    columns: dict[str, pd.Series], items: Ids, dataset: StoredDataset, reads_ratings: bool
) -> tuple[Interaction, list[str]]:
    """The events, as those of user 0, and their reviews."""
    count = len(columns["item_id"])
    events = {dataset.uid_field: torch.zeros(count, dtype=torch.long)}
    events[dataset.iid_field] = items.numbers(columns["item_id"])
    if reads_ratings:
        read = cache(Numbers("The history", None).rating)
        try:
            ratings = _each(columns["rating"], lambda value: read(as_text(value)))
        except DataError as error:
            raise DataError(re.sub(r"Pass --decimal.*", "Write them like 4.5.", str(error))) from None
        lowest, highest = (bound.item() for bound in dataset.events[dataset.rating_field].aminmax())
        # Counts may pass the largest seen, but a rating far outside is on another scale.
        margin = (highest - lowest) / 2 or 1
        for rating in [rating for rating in ratings if not lowest - margin <= rating <= highest + margin][:1]:
            raise DataError(
                f"The rating {rating:g} is far outside the model's {lowest:g} to {highest:g}. Rescale it."
            )
        events[dataset.rating_field] = torch.tensor(ratings)
    elif not dataset.has_ratings:
        events[dataset.rating_field] = torch.ones(count)
    events[ORDER] = ticks_of(columns["timestamp"], dataset) if "timestamp" in columns else torch.arange(count)
    if dataset.has_times:
        latest = dataset.events[dataset.time_field].max().expand(count)
        events[dataset.time_field] = events[ORDER] if "timestamp" in columns else latest
    return Interaction(events), _each(columns["review"], on_one_line) if "review" in columns else [""] * count


def _each(column: pd.Series, read: Any) -> list[Any]:
    values = []
    for label, value in column.items():
        try:
            values.append(read(value))
        except BadValue as problem:
            raise DataError(f"In row {label}, {column.name} {problem}.") from None
    return values
