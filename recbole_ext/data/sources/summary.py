"""What a conversion found."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from recbole_ext.data.sources import shell

_MANY_REPEATS = 0.05


@dataclass(frozen=True)
class Conversion:
    """The result of `from_dataframe` describes the data set that was written.

    Attributes:
        folder: The folder of the data set.
        rows: The number of interactions.
        users: The number of users.
        items: The number of items in the interactions.
        rating_scale: The lowest and the highest rating, if there are ratings.
        time_span: The first and the last time, if there are times. Dates are in seconds since 1970.
        repeats: The number of rows whose user and item came together in an earlier row.
        skipped: The number of bad rows that were left out.
        models: The models that suit the data.
        notes: Remarks and warnings, such as the columns that were not read.
    """

    folder: Path
    rows: int
    users: int
    items: int
    rating_scale: tuple[float, float] | None
    time_span: tuple[float, float] | None
    repeats: int
    skipped: int
    models: tuple[str, ...]
    notes: tuple[str, ...]
    # If not, the times are steps.
    has_dates: bool = True

    def __str__(self) -> str:
        repeats = f"{self.repeats:,}"
        if self.repeats:
            repeats += " (all kept; a run leaves out those that only copy another row)"
        facts = {
            "rows": f"{self.rows:,}",
            "users": f"{self.users:,}",
            "items": f"{self.items:,}",
            "rating scale": " to ".join(f"{rating:g}" for rating in self.rating_scale or ()) or "no ratings",
            "time span": self._span(),
            "repeats": repeats,
            "suits": ", ".join(self.models),
        }
        run = [f"--model={self.models[0]}", f"--dataset={self.folder.name}"]
        run += [f"--data_path={os.fspath(self.folder.parent)}", *self._protocol()]
        lines = [
            f"Wrote {self.folder}",
            *(f"  {name:14}{value}" for name, value in facts.items()),
            *self.notes,
        ]
        return "\n".join([*lines, f"Next: recbole-ext run {shell.join(run)}"])

    def _span(self) -> str:
        if not self.time_span:
            return "no times"
        if self.has_dates:
            return " to ".join(map(_moment, self.time_span)) + " UTC"
        return "steps " + " to ".join(f"{step:.15g}" for step in self.time_span)

    def _protocol(self) -> list[str]:
        """A split by time where there are histories, so that no row is predicted from its user's future."""
        is_ordered, is_rated = "ITFR" in self.models, "TAMMF" in self.models
        by_time, at_random = ("rating-temporal", "rating") if is_rated else ("next-item", "top-n")
        has_repeats = is_ordered and self.repeats >= _MANY_REPEATS * self.rows
        return [f"--protocol={by_time if is_ordered else at_random}", *["--exclude_seen=False"] * has_repeats]


def _moment(seconds: float) -> str:
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}"
