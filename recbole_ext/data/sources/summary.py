"""What a conversion found."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from recbole_ext.common.settings import MANY_REPEATS
from recbole_ext.data.sources import shell
from recbole_ext.data.sources.log_shape import LogShape

# EASE needs memory in the square of this.
_MOST_ITEMS_FOR_EASE = 10_000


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
    _shape: LogShape | None = None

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
        }
        if self._shape:
            facts["in baskets"] = f"{self._shape.basket_share:.0%} of the rows"
            facts["come back"] = f"{self._shape.return_share:.0%} of the users, on another day"
        facts["suits"] = ", ".join(self.models)
        models, *flags = self._comparison()
        run = [f"--models={models}", f"--dataset={self.folder.name}"]
        run += [f"--data_path={os.fspath(self.folder.parent)}", *flags, "--seeds=1"]
        lines = [
            f"Wrote {self.folder}",
            *(f"  {name:14}{value}" for name, value in facts.items()),
            *self.notes,
        ]
        return "\n".join([*lines, f"Next: recbole-ext compare {shell.join(run)}"])

    def _span(self) -> str:
        if not self.time_span:
            return "no times"
        if self.has_dates:
            return " to ".join(map(_moment, self.time_span)) + " UTC"
        return "steps " + " to ".join(f"{step:.15g}" for step in self.time_span)

    def _comparison(self) -> list[str]:
        """The models and the flags. A cut by date is closest to production, and a random split least."""
        general = "EASE" if self.items <= _MOST_ITEMS_FOR_EASE else "BPR"
        repeats = ["--exclude_seen=False"] if self.repeats >= MANY_REPEATS * self.rows else []
        if self._shape and self._shape.can_be_cut:
            flags = self._shape.flags()
            return [
                f"Blend,FadedRidge,{general}",
                *flags,
                *(repeats if "--protocol=by-date" in flags else []),
            ]
        if "ITFR" in self.models and not (self._shape and self._shape.basket_share > 1 - MANY_REPEATS):
            return ["Blend,FadedRidge", "--protocol=next-item", *repeats]
        return [f"Blend,{general}", "--protocol=top-n"]


def _moment(seconds: float) -> str:
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}"
