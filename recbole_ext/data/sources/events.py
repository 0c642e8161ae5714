"""A table's rows as events. A conversion, an update and a history are all read here."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from recbole_ext.data.converted import BASKET, EVENT, WEIGHT
from recbole_ext.data.sources.columns import IDS, choose_columns, column_key
from recbole_ext.data.sources.id_column import IdColumn, refuse_lists
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.outcomes import Outcomes
from recbole_ext.data.sources.split_times import with_joined_time, with_order
from recbole_ext.data.sources.table import BadRows, BadValue, Place, Table
from recbole_ext.data.sources.times import Times
from recbole_ext.data.sources.values import Numbers, as_text, on_one_line, without_point

ORDER = "order"
_AS_STEPS = {"time_unit": "s", "time_format": None}
_REMEDIES = {
    "user_id": "Name the column of the users with --user_column.",
    "item_id": "Name the column of the items with --item_column.",
    "rating": "Pass --rating_column=none to keep the rows without it, or name another column.",
    "timestamp": "Give its --time_format, or pass --time_column=none to keep the rows without it.",
    "review": "Pass --review_column=none to keep the rows without it.",
    EVENT: "Pass --event_column=none to keep the rows without it.",
    WEIGHT: "Pass --weight_column=none to keep the rows without it.",
    BASKET: "Pass --basket_column=none to keep the rows without it.",
}
_kind_of = lru_cache(1024)(on_one_line)

# A row's place, the value of each field, the cells as they were, and whether the row is a positive.
Event = tuple[Place, list[Any], Sequence[Any], bool]


class EventReader:
    """`columns` has the column of each field, and `readers` what turns its cells into values."""

    def __init__(self, table: Table, options: ValueOptions, needed: Collection[str] = IDS) -> None:
        if column_key(options.time_column) == ORDER and ORDER not in map(column_key, table.columns):
            table, options = with_order(table, ORDER), options.model_copy(update=_AS_STEPS)
        self.table, self.options = table, options = with_joined_time(table, options)
        self.columns = columns = choose_columns(table, options, needed)
        if not options.whole_ids:
            refuse_lists(table, columns["item_id"])
        self.outcomes = Outcomes(table, columns, options)
        self.ids = {field: IdColumn(field[:-3], columns[field]) for field in IDS if field in columns}
        self.times = self.times_by(options)
        rating_of = lru_cache(1024)(Numbers(self._where("rating"), options.decimal).rating)
        amount_of = lru_cache(1024)(Numbers(self._where(WEIGHT), options.decimal).amount)
        self.readers: dict[str, Callable[[Any], Any]] = {
            **{field: column.read for field, column in self.ids.items()},
            "rating": lambda cell: rating_of(as_text(cell)),
            "timestamp": self.times.seconds,
            "review": on_one_line,
            EVENT: lambda cell: _kind_of(as_text(cell)),
            WEIGHT: lambda cell: amount_of(as_text(cell)),
            BASKET: lambda cell: without_point(_kind_of(as_text(cell))),
        }
        self._nobody = {without_point(text.strip()) for text in (options.missing_ids or "").split(",")} - {""}
        self.good = self.dropped = 0

    def _where(self, field: str) -> str:
        return f"The column {self.columns.get(field)!r} of {self.table.name}"

    def times_by(self, options: ValueOptions) -> Times:
        cells = partial(self.table.values, self.columns.get("timestamp", ""))
        return Times(self._where("timestamp"), cells, options)

    def events(self, bad: BadRows, further: Sequence[str] = ()) -> Iterator[Event]:
        """The cells begin with those of the fields, and end with those of the `further` columns."""
        fields, names, outcomes = list(self.columns), list(self.columns.values()), self.outcomes
        readers, id_count = [self.readers[field] for field in fields], len(self.ids)
        rating = fields.index("rating") if "rating" in fields else None
        of_outcomes = slice(len(names), len(names) + len(outcomes.columns))
        bad.remedies = {self.columns[field]: _REMEDIES[field] for field in fields}
        bad.good = lambda: self.good + self.dropped
        for place, cells in self.table.rows([*names, *outcomes.columns, *further], bad.add):
            if self._nobody and any(self._is_nobody(cell) for cell in cells[:id_count]):
                self.dropped += 1
                continue
            is_positive = not outcomes.is_needed or outcomes.is_positive(
                place, cells[of_outcomes], "" if rating is None else cells[rating]
            )
            values: list[Any] = []
            for read, cell in zip(readers, cells, strict=False):
                try:
                    values.append(read(cell))
                except BadValue as problem:
                    # Of a row that says no, only the ids count.
                    if is_positive or len(values) < id_count:
                        bad.add(place, str(problem), names[len(values)])
                        break
                    values.append(None)
            else:
                self.good += 1
                yield place, values, cells, is_positive
        bad.refuse()

    def _is_nobody(self, cell: Any) -> bool:
        return without_point(str(cell).strip()) in self._nobody

    def notes(self) -> list[str]:
        dropped = [f"Rows dropped for --missing_ids: {self.dropped:,}."] * bool(self._nobody)
        return [*self.times.notes, *dropped, *self.outcomes.notes()]


def for_python(message: str) -> str:
    """With the options as keyword arguments, where the message names them as flags."""
    message = re.sub(r" For a file with no header.*", "", message)
    message = re.sub("--(skip_bad_rows|overwrite|whole_ids)", r"\1=True", message)
    return re.sub(rf"--({'|'.join(ValueOptions.model_fields)})", r"\1", message)
