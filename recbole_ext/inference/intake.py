"""A caller's events, read as the model's data were: by a conversion's reader and the run's filters."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from io import StringIO
from logging import getLogger
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.common.errors import DataError
from recbole_ext.data.converted import BASKET, EVENT, WEIGHT
from recbole_ext.data.datasets.baskets import basket_times
from recbole_ext.data.datasets.meaning import AMOUNT, KIND, EventMeaning, plain_kind, reads_unwanted_events
from recbole_ext.data.datasets.run_filters import RunFilters
from recbole_ext.data.files.atomic_rows import as_cell
from recbole_ext.data.ids import some_of
from recbole_ext.data.sources.columns import IDS, column_key
from recbole_ext.data.sources.declined import role_of, says_no
from recbole_ext.data.sources.events import EventReader, for_python
from recbole_ext.data.sources.frames import read_frame
from recbole_ext.data.sources.id_column import list_among
from recbole_ext.data.sources.nested_events import with_events
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.table import BadRows, BadValue, Rows, Table
from recbole_ext.data.sources.values import on_one_line
from recbole_ext.inference.likely import Clock, RatingLimits
from recbole_ext.inference.run_options import fitting_options, with_decimal
from recbole_ext.models.blend.choice import has_blend
from recbole_ext.models.rating_model import RatingBase
from recbole_ext.models.serving import Scorer
from recbole_ext.training.journal import FIELD, field_of

from recbole.data.interaction import Interaction

_OF_PAIRS = dict.fromkeys(("rating_column", "review_column", "event_column", "outcome_column"), "none")
_OF_PAIRS |= dict.fromkeys(("weight_column", "basket_column"), "none")
_TRANSFORMS = ("normalize_all", "normalize_field", "discretization")
_WARNING = "Warning: "
_SECONDS_APART = 1e-3
# The limits of a table that a saved model is given. docs/production.md states them.
MOST_ROWS_HELD, MOST_CELLS_HELD, MOST_TEXT_HELD = 1_000_000, 10_000_000, 250_000_000


def _within_limits(table: Table, rows: Rows) -> Rows:
    cell_count = characters = 0
    for count, row in enumerate(rows, 1):
        cell_count += len(row[1])
        for cell in row[1]:
            if type(cell) is str:
                characters += len(cell)
        if count > MOST_ROWS_HELD or cell_count > MOST_CELLS_HELD or characters > MOST_TEXT_HELD:
            raise DataError(
                f"{table.name} is past the limit of {MOST_ROWS_HELD:,} rows, {MOST_CELLS_HELD:,} cells or "
                f"{MOST_TEXT_HELD:,} characters that a saved model takes at once. Give it in parts, or "
                "convert it with the other data and refit."
            )
        yield row


def held(table: Table) -> Table:
    """The same table, for rows that are kept in memory and not streamed."""
    return replace(table, rows=lambda columns, reject: _within_limits(table, table.rows(columns, reject)))


@contextmanager
def table_of(
    given: Any, name: str, options: ValueOptions, has_events: bool = False
) -> Iterator[tuple[Table, BadRows]]:
    """`given` is a DataFrame, or a table that a command has opened. Its warnings are logged at the end."""
    is_file = isinstance(given, Table)
    worded = str if is_file else for_python
    try:
        table = given if is_file else read_frame(given, f"`{name}`")
        if has_events and not is_file:
            table = with_events(table, options)
        table = held(table) if has_events else table
        yield table, (bad := BadRows(table, StringIO() if options.skip_bad_rows else None))
    except DataError as error:
        raise DataError(worded(str(error))) from None
    if bad.count:
        getLogger().warning(
            worded(f"Bad rows of {table.name}, which were left out: {bad.count:,}{bad.listing()}")
        )
    for note in (note for note in table.notes if note.startswith(_WARNING)):
        getLogger().warning(worded(note.removeprefix(_WARNING)))


class Intake:
    """Its tables have the journal's columns of events. The ids are the caller's cells."""

    def __init__(self, scorer: Scorer, of_histories: bool = False) -> None:
        self._data = data = scorer.history_data if of_histories else scorer.dataset
        self._items = scorer.history_items if of_histories else scorer.items
        self.reads_ratings = isinstance(scorer.model, RatingBase) and scorer.dataset.has_ratings
        rankers = scorer.model.added_blend.rankers.values() if hasattr(scorer.model, "added_blend") else ()
        self._reads_baskets = any("by_baskets" in ranker.arrays for ranker in rankers)
        self._filters, self._meaning = RunFilters(data.config), EventMeaning(data.config)
        given = data.config["event_weights"]
        self._kind_weights: dict[str, float] = given if isinstance(given, dict) else {}
        # A model that was trained on a threshold's labels is still given the ratings.
        self._threshold = (
            (data.config["threshold"] or {}).get(data.rating_field) if self.reads_ratings else None
        )
        own = (data.uid_field, data.iid_field, data.rating_field, data.time_field)
        self._standard = dict(zip(own, ("user_id", "item_id", "rating", "timestamp"), strict=True))

    @cached_property
    def clock(self) -> Clock:
        return Clock(self._data)

    @cached_property
    def _scale(self) -> RatingLimits:
        return RatingLimits(self._data)

    @cached_property
    def _has_ids_like_lists(self) -> bool:
        return bool(list_among(self._items.raw[1:]))

    def pairs(self, frame: Any) -> pd.DataFrame:
        """A row for each of `frame`'s, to be scored."""
        unread = _OF_PAIRS | ({} if self._data.has_times else {"time_column": "none"})
        given = ValueOptions.given(unread | {"missing_ids": "", "whole_ids": True})
        with table_of(frame, "frame", given) as (table, bad):
            reader = self._reader(table, given, IDS, True)
            # Unknown and blank ids are refused when they are looked up.
            reader.readers |= dict.fromkeys(IDS, lambda cell: cell)
            rows = self._rows(reader, bad, False)
        if len(rows) < len(frame):
            raise DataError("`frame` has an empty row. Remove it.")
        return rows

    def history(self, given: Any, options: ValueOptions) -> pd.DataFrame:
        with table_of(given, "history", options, has_events=True) as (table, bad):
            return self._rows(self._reader(table, options, ["item_id"], False), bad, True)

    def events(self, given: Any, options: ValueOptions) -> pd.DataFrame:
        with table_of(given, "events", options, has_events=True) as (table, bad):
            reader = self._reader(table, options, IDS, False)
            rows = self._rows(reader, bad, True)
            table.notes += [
                note for note in reader.notes() if "does not apply" not in note and ": 0." not in note
            ]
            for field, ids in reader.ids.items() if len(rows) else ():
                table.notes += ids.notes(np.sort([hash(str(each).strip()) for each in rows[field]]), None)
            read = {*reader.columns.values(), *reader.outcomes.columns, *self._further(reader).values()}
            unread = [column for column in reader.table.columns if column not in read]
            is_timed = "timestamp" in reader.columns or reader.options.time_column
            if self._data.has_times and unread and not is_timed:
                table.notes.append(
                    f"{_WARNING}The events have no timestamp, so they count as the latest, in their order. "
                    f"If {some_of(unread)} holds their times, name it with --time_column."
                )
        return rows

    def as_interaction(self, rows: pd.DataFrame, users: Tensor, items: Tensor) -> Interaction:
        """Every row must have its time, if the model reads times."""
        data = self._data
        events = {data.uid_field: users, data.iid_field: items}
        # A blend reads any ratings that there are, and takes the others for the mean.
        blends_ratings = data.has_ratings and data.rating_field in data.events and has_blend(data.config)
        if self.reads_ratings or blends_ratings:
            ratings = rows["rating"]
            if self._threshold is not None:
                ratings = (ratings >= self._threshold).astype(float).where(ratings.notna())
            events[data.rating_field] = torch.tensor(ratings.to_numpy("float32"))
        elif not data.has_ratings:
            events[data.rating_field] = torch.ones(len(rows))
        if data.has_times:
            events[data.time_field] = torch.tensor(rows["time"].to_numpy("float64"))
        if KIND in data.events:
            events[KIND] = torch.from_numpy(self.kinds(rows))
        if AMOUNT in data.events:
            amounts = field_of(rows, WEIGHT).astype("float32")
            events[AMOUNT] = torch.tensor(amounts.where(amounts > 0, 1).to_numpy())
        return Interaction(events)

    def kinds(self, rows: pd.DataFrame) -> np.ndarray:
        return self._meaning.numbers(field_of(rows, EVENT))

    def times_in_baskets(self, rows: pd.DataFrame, users: np.ndarray) -> pd.Series:
        """As in the run, the lines of one order get one time."""
        if not self._data.config["BASKET_FIELD"]:
            return rows["time"]
        return basket_times(
            pd.Series(users, rows.index), field_of(rows, BASKET), rows["time"], self.clock.tick
        )

    def steps_apart(self, rows: pd.DataFrame) -> np.ndarray:
        """What to add to the one time that these events get for lack of their own.

        A model that takes events at one time for a basket would otherwise lose their order.
        """
        if not self._reads_baskets:
            return np.zeros(len(rows))
        baskets = field_of(rows, BASKET).to_numpy(object)
        own = np.where(pd.isna(baskets) | (baskets == ""), np.arange(len(rows)), baskets)
        return (1 + pd.factorize(own)[0]) * _SECONDS_APART / self.clock.tick

    def row_fields(self, rows: pd.DataFrame) -> dict[str, Tensor]:
        """The columns for the fields of rows that the model reads. An unknown token counts as none."""
        data, config = self._data, self._data.config
        separator, columns = config["seq_separator"], {}
        for field in (field for field in data.row_fields if FIELD + field in rows):
            stored, texts = data.events[field], rows[FIELD + field].fillna("")
            if not stored.is_floating_point():
                known, width = data.field2token_id.get(field, {}), stored[0].numel()
                split = (text.split(separator) if stored.dim() > 1 else [text] for text in texts)
                numbers = [([known.get(token, 0) for token in cell] + [0] * width)[:width] for cell in split]
                columns[field] = torch.tensor(numbers, dtype=torch.long).view(len(rows), *stored.shape[1:])
            elif field in (config["numerical_features"] or []):
                if stored.dim() > 2 or any(config[key] for key in _TRANSFORMS):
                    raise DataError(
                        f"The run transformed the numbers of {field}, so they cannot be given here. "
                        "Drop that column."
                    )
                values = torch.tensor(pd.to_numeric(texts, errors="coerce").to_numpy("float32"))
                columns[field] = torch.stack([values.nan_to_num(), values.isfinite().float()], dim=1)
        return columns

    def _reader(self, table: Table, given: ValueOptions, ids: Any, is_asked: bool) -> EventReader:
        config = self._data.config
        needed = [*ids, "rating"] if self.reads_ratings and not is_asked else [*ids]
        options = fitting_options(table, given, config, needed)
        if self._has_ids_like_lists:
            options = options.model_copy(update={"whole_ids": True})
        reader = EventReader(table, options, needed)
        if "rating" in reader.columns:
            marked = with_decimal(options, table.values(reader.columns["rating"]), config)
            reader = reader if marked is options else EventReader(table, marked, needed)
            if not self.reads_ratings and self._data.rating_field not in self._filters.fields:
                reader.readers["rating"] = _lenient(reader.readers["rating"])
        if "timestamp" in reader.columns:
            reader.readers["timestamp"] = self.clock.reader(reader, is_asked)
        return reader

    def _further(self, reader: EventReader) -> dict[str, str]:
        """The column of each other field that the model reads or the run filters by."""
        by_key = {column_key(column): column for column in reversed(reader.table.columns)}
        kinds = reader.columns.get(EVENT)
        found = {
            field: by_key.get(column_key(field), role_of(field) == "kind" and kinds)
            for field in (*self._data.row_fields, *self._filters.fields)
            if field not in self._standard
        }
        found[EVENT] = kinds
        return {field: column for field, column in found.items() if column}

    def _rows(self, reader: EventReader, bad: BadRows, is_checked: bool) -> pd.DataFrame:
        further, columns = self._further(reader), reader.columns
        names = [*columns, *(FIELD + field for field in further)]
        column_of = dict(zip(names, [*columns.values(), *further.values()], strict=True))
        name_of = {field: self._standard.get(field, FIELD + field) for field in self._filters.fields}
        filtered = {
            field: names.index(name) for field, name in name_of.items() if is_checked and name in names
        }
        rating = names.index("rating") if is_checked and self.reads_ratings else None
        id_count, rows, left_out = len(reader.ids), [], 0
        kind, takes_all = (
            names.index(EVENT) if EVENT in names else None,
            reads_unwanted_events(self._data.config),
        )
        for place, values, cells, is_positive in reader.events(bad, list(further.values())):
            at = 0
            try:
                for at in range(len(values), len(names)):
                    values.append(on_one_line(cells[at - len(names)]))
                passes = is_positive
                if (
                    kind is not None
                    and (weight := self._kind_weights.get(plain_kind(values[kind]))) is not None
                ):
                    # A kind that the run gave a weight is an event, even if it says no.
                    is_positive = passes = (is_positive or says_no(values[kind])) and (
                        weight > 0 or takes_all
                    )
                for field, at in filtered.items():
                    passes = passes and self._filters.passes(field, values[at], reader.options.decimal)
                if passes and rating is not None and self._threshold is None:
                    self._scale.check(values[at := rating])
            except BadValue as problem:
                bad.add(place, str(problem), column_of[names[at]])
                continue
            left_out += is_positive and not passes
            rows.append((*cells[:id_count], *values[id_count:], passes))
        known = self._meaning.kinds if KIND in self._data.events else []
        if (
            known
            and kind is not None
            and (others := {plain_kind(row[kind]) for row in rows if row[-1]} - {"", *known})
        ):
            reader.table.notes.append(
                f"{_WARNING}The model knows no kind of event named {some_of(sorted(others))}. "
                f"Until a refit, it takes those for {known[self._meaning.usual - 1]!r}."
            )
        if left_out:
            reader.table.notes.append(f"Rows set aside by the run's val_interval: {left_out:,}.")
        return self._frame(rows, names)

    def _frame(self, rows: list[tuple[Any, ...]], names: list[str]) -> pd.DataFrame:
        cells = list(zip(*rows, strict=True)) or [()] * (len(names) + 1)
        given = dict(zip([*names, "is_positive"], cells, strict=True))
        numbers = {"rating": given.pop("rating", None), "time": given.pop("timestamp", None)}
        table = {name: np.array(column or [np.nan] * len(rows), float) for name, column in numbers.items()}
        table["is_positive"] = np.array(given.pop("is_positive"), bool)
        given.pop(EVENT, None)
        if WEIGHT in given:
            given[FIELD + WEIGHT] = tuple(map(as_cell, given.pop(WEIGHT)))
        if BASKET in given:
            given[FIELD + BASKET] = given.pop(BASKET)
        texts = {"review": [""] * len(rows)} | given
        return pd.DataFrame(table | {name: pd.Series(column, dtype=object) for name, column in texts.items()})


def _lenient(read: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def read_or_none(cell: Any) -> Any:
        with suppress(BadValue, DataError):
            return read(cell)
        return None

    return read_or_none
