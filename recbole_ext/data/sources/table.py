"""What every reader gives: numbered rows, of which some may be bad."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TextIO

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.limits import check_width

_LISTED = 10
_MOST_COUNTED = 1000
_FEWEST_FOR_ADVICE = 3

# A row's place is its line number, or words such as "row 3".
Place = int | str
Reject = Callable[[Place, str], None]
Rows = Iterator[tuple[Place, Sequence[Any]]]


class BadValue(ValueError):
    """Makes one row bad. The message continues a sentence that begins with the column's name."""


@dataclass
class Table:
    """`rows` reads the named columns anew on each call. It leaves out empty rows, and rejects broken ones."""

    name: str
    columns: list[str]
    rows: Callable[[Sequence[str], Reject], Rows]
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_width(self.name, len(self.columns))

    def values(self, column: str) -> Iterator[Any]:
        return (cells[0] for _, cells in self.rows([column], lambda place, problem: None))


def where_is(place: Place) -> str:
    return f"line {place}" if isinstance(place, int) else place


def places_of(columns: Sequence[str], header: Sequence[str]) -> list[int]:
    """The first place of each column. `index` would be slow for thousands of them."""
    places = {name: place for place, name in reversed(list(enumerate(header)))}
    return [places[column] for column in columns]


class BadRows:
    """With a `log`, they are written to it and skipped. Without one, they stop the conversion."""

    def __init__(self, table: Table, log: TextIO | None) -> None:
        self.table, self.log = table, log
        self.count = 0
        self.listed: list[str] = []
        # What to do about a column that is mostly bad, and how many rows have been good so far.
        self.remedies: dict[str, str] = {}
        self.good: Callable[[], int] = int
        self._by_column: Counter[str] = Counter()

    def add(self, place: Place, problem: str, column: str | None = None) -> None:
        self.count += 1
        if column is not None:
            self._by_column[column] += 1
            problem = f"{column} {problem}"
        line = f"{where_is(place)}: {problem}"
        if self.count <= _LISTED:
            self.listed.append(line)
        if self.log:
            self.log.write(f"{self.table.name}, {line}\n")
        elif self.count == _MOST_COUNTED:
            self.refuse()

    def refuse(self) -> None:
        if self.count and not self.log:
            count = f"{self.count:,}{' or more' * (self.count == _MOST_COUNTED)}"
            # Without `remedies`, nobody counts the good rows.
            skip = ", or pass --skip_bad_rows to leave them out" if not self.remedies or self.good() else ""
            raise DataError(
                f"{self.table.name} has {count} bad {'row' if self.count == 1 else 'rows'}:{self.listing()}\n"
                + (self.advice() or f"Correct them{skip}.")
            )

    def advice(self) -> str | None:
        """Where most rows are bad, skipping them would lose most of the data."""
        read = self.count + self.good()
        if not self.remedies or self.count < _FEWEST_FOR_ADVICE or 2 * self.count <= read:
            return None
        for column, count in self._by_column.most_common(1):
            if 2 * count > self.count:
                return (
                    f"Most of the column {column!r} is bad, in {count:,} of {read:,} rows read. "
                    f"{self.remedies[column]}"
                )
        return (
            f"Most rows are bad, {self.count:,} of {read:,} read. Check the header, the separator and the "
            "columns."
        )

    def listing(self) -> str:
        return "".join(f"\n  {line}" for line in self.listed) + "\n  ..." * (self.count > _LISTED)
