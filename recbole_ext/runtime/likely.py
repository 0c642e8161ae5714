"""The times and the ratings that a model can be given."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np

from recbole_ext.common.time_units import DAY, EARLIEST, LATEST, SECONDS_A_TICK, tick_of
from recbole_ext.data.sources.declined import role_of
from recbole_ext.data.sources.events import EventReader
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.table import BadValue
from recbole_ext.data.sources.times import by_format
from recbole_ext.data.sources.values import as_number, as_text
from recbole_ext.runtime.domain import Domain
from recbole_ext.runtime.run_options import stored_options

_TEN_YEARS = 3653 * DAY
_HIGHEST_STARS, _PERCENT = 10, 100
# Fewer rows may just lack the highest rating.
_ROWS_THAT_SHOW_A_SCALE, _USUAL_TOPS = 1000, (1, 5, _HIGHEST_STARS, _PERCENT)


class Clock:
    """The bounds come from the training rows alone, so that no update can widen them."""

    def __init__(self, data: Domain) -> None:
        self._data, self._stored, self.tick = data, stored_options(data.config), 1.0
        # A history of another domain is only ordered by its times.
        self.has_times = data.events.times is not None and not data.is_source
        self.is_dated = False
        if self.has_times:
            times = data.of_training(data.events.times).astype(float)
            typical = float(np.quantile(times, 0.5, method="lower"))
            self.tick = tick_of(data.config["time_unit"], typical)
            self.is_dated = typical * self.tick > EARLIEST
            self._first = min(EARLIEST, float(times.min()) * self.tick)
            self._last = float(times.max()) * self.tick

    @property
    def now(self) -> float:
        """In ticks. Later times are in the future."""
        return max(time.time(), self._last) / self.tick if self.is_dated else float("inf")

    @cached_property
    def latest_event(self) -> float:
        """The time of the latest event that is not in the future."""
        times, now = np.asarray(self._data.events.times, float), self.now
        return float(times[times <= now].max() if (times <= now).any() else times.min())

    def reader(self, events: EventReader, may_be_future: bool) -> Callable[[Any], float]:
        """From a cell to ticks."""
        texts = (as_text(cell) for cell in events.table.values(events.columns["timestamp"]))
        options = self._options_for(events.options, texts)
        times = events.times = events.times_by(options)
        is_own_unit = self.tick != 1 and SECONDS_A_TICK.get(str(options.time_unit)) == self.tick
        last = LATEST if may_be_future else self.now * self.tick + _TEN_YEARS

        def ticks(cell: Any) -> float:
            seconds = times.seconds(cell)
            if self.is_dated and not self._first <= seconds <= last:
                year = datetime.fromtimestamp(max(seconds, 0), UTC).year
                raise BadValue(
                    f"is {as_text(cell)[:40]}, in {year if seconds >= 0 else 'a year before 1970'}, which is "
                    "no likely time of an event. Write it like 2021-03-14, or give --time_unit"
                )
            if is_own_unit and times.are_numbers:
                # Seconds could not hold every digit.
                return float(as_number(as_text(cell), options.decimal) or 0)
            return round(seconds / self.tick) if self.tick < 1 else seconds / self.tick

        return ticks

    def _options_for(self, given: ValueOptions, texts: Any) -> ValueOptions:
        options = given.model_copy(update={"date_order": given.date_order or self._stored.get("date_order")})
        first = ""
        with suppress(BadValue):
            first = next(filter(None, texts), "")
        if given.time_unit or given.time_format:
            return options
        if (layout := self._stored.get("time_format")) and by_format(first, layout):
            return options.model_copy(update={"time_format": layout})
        if not re.fullmatch(r"-?\d+([.,]\d+)?([eE]\+?\d+)?", first) or not self.has_times:
            return options
        own = next((unit for unit, tick in SECONDS_A_TICK.items() if tick == self.tick), None)
        stored, seconds = self._stored.get("time_unit"), float(first.replace(",", ".")) * self.tick
        if not self.is_dated:
            unit = stored or own
        elif max(self._first, EARLIEST / 10) <= seconds <= self.now * self.tick + _TEN_YEARS:
            unit = own
        else:
            unit = stored if stored in ("d", "excel") and seconds < EARLIEST / 100 else None
        return options.model_copy(update={"time_unit": unit})


class RatingLimits:
    """Of the training rows. Stars end where they end, and a count may pass the largest seen."""

    def __init__(self, data: Domain) -> None:
        ratings = data.of_training(data.events.ratings)
        lowest, highest = float(ratings.min()), float(ratings.max())
        self._lowest, self._highest = lowest, highest
        is_stars = (2 * highest).is_integer() and highest <= _HIGHEST_STARS
        margin = (highest - lowest) / 2 or 1
        self._bounds = lowest - margin, highest + margin
        if role_of(stored_options(data.config).get("rating_column", data.rating_field)) in ("count", "sum"):
            self._bounds = min(lowest, 0), float("inf")
        elif lowest < highest and (is_stars or highest == _PERCENT):
            is_shown = len(ratings) >= _ROWS_THAT_SHOW_A_SCALE
            top = highest if is_shown else min(top for top in _USUAL_TOPS if top >= highest)
            self._bounds = min(lowest, 1), top

    def check(self, rating: float) -> None:
        # The model has them in 32 bits.
        if not self._bounds[0] - 1e-6 <= rating <= self._bounds[1] + 1e-6:
            raise BadValue(
                f"is {rating:g}, outside the model's scale of {self._lowest:g} to {self._highest:g}. Rescale "
                'it, or give --missing_ratings if it stands for "not rated"'
            )
