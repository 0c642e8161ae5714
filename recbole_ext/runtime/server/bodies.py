"""What a request may hold, and what a reply holds."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from recbole_ext.runtime.server import limits

Rows = list[dict[str, Any]]


def _check_cells(rows: Rows) -> Rows:
    """Each key becomes a column of every row."""
    columns = len({key for row in rows for key in row})
    if columns > limits.MOST_KEYS or len(rows) * columns > limits.MOST_CELLS:
        raise ValueError(
            f"Its {len(rows):,} rows have {columns:,} different keys, but a table may have "
            f"{limits.MOST_KEYS:,} columns and {limits.MOST_CELLS:,} cells. Give every row the same keys"
        )
    return rows


def values_in(where: dict[str, Any] | None) -> list[Any]:
    values = []
    for wanted in (where or {}).values():
        for given in wanted.values() if isinstance(wanted, dict) else [wanted]:
            values += given if isinstance(given, list) else [given]
    return values


def _check_values(where: dict[str, Any]) -> dict[str, Any]:
    """By hand, since pydantic would report each bad value once for each type that it might have had."""
    values = values_in(where)
    if len(values) > limits.MOST_VALUES:
        raise ValueError(f"It has {len(values):,} values, but may have at most {limits.MOST_VALUES:,}")
    if not all(isinstance(value, str | int | float) for value in values):
        raise ValueError("A value must be a text, a number, true or false")
    if any(len(str(value)) > limits.LONGEST_TEXT for value in values):
        raise ValueError(f"A value may have at most {limits.LONGEST_TEXT:,} characters")
    return where


def _check_factors(boost: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    if (values := sum(map(len, boost.values()))) > limits.MOST_VALUES:
        raise ValueError(f"It has {values:,} values, but may have at most {limits.MOST_VALUES:,}")
    return boost


Text = Annotated[str, Field(max_length=limits.LONGEST_TEXT)]
Id = Text | int | float
Cell = Annotated[str, Field(max_length=limits.LONGEST_CELL)] | int | float | bool | None
Frame = Annotated[
    list[dict[str, Cell]],
    Field(max_length=limits.MOST_ROWS, fail_fast=True, description="A table, row by row."),
    AfterValidator(_check_cells),
]
Ids = Annotated[list[Id], Field(max_length=limits.MOST_USERS, fail_fast=True)]
ManyIds = Annotated[list[Id], Field(max_length=limits.MOST_IDS, fail_fast=True)]
Option = Text | int | bool | Ids | None
Where = Annotated[dict[str, Any], Field(max_length=limits.MOST_CONDITIONS), AfterValidator(_check_values)]
Boost = Annotated[
    dict[str, dict[str, Annotated[float, Field(ge=0)]]],
    Field(max_length=limits.MOST_CONDITIONS),
    AfterValidator(_check_factors),
]
Cap = Annotated[dict[str, Annotated[int, Field(ge=1)]], Field(max_length=limits.MOST_CONDITIONS)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class ForLists(_Body):
    k: Annotated[int, Field(ge=1, le=limits.MOST_K)] = 10
    exclude: ManyIds | Id | None = Field(None, description="Items to leave out.")
    where: Where | None = Field(
        None,
        description="For columns of the item table: a value, a list of values, or values under the signs "
        "=, !=, <, <=, > and >=.",
        examples=[{"genre": ["Drama"], "price": {">=": 10, "<": 20}}],
    )


class Recommend(ForLists):
    users: Ids | Id | None = Field(None, examples=[["196"]])
    history: Frame | None = None
    recent: Frame | None = Field(None, description="Events to add to the users' own, for this request alone.")
    history_options: dict[str, Option] | None = Field(
        None,
        description="How to read `history` or `recent`: the options of `convert`.",
        examples=[{"time_format": "%d/%m/%Y"}],
    )
    items: ManyIds | Id | None = Field(None, description="The only items that may be listed.")
    exclude_seen: bool | None = None
    as_tested: bool = False
    by: Literal["relevance", "rating"] = "relevance"
    unknown: Literal["error", "skip", "popular"] = "error"
    boost: Boost | None = Field(
        None, description="Factors for values of the item table.", examples=[{"brand": {"Acme": 1.5}}]
    )
    cap: Cap | None = Field(
        None, description="The most items with one value of a column.", examples=[{"family": 2}]
    )
    diversity: Annotated[float, Field(ge=0, le=1)] | None = None
    max_repeats: Annotated[int, Field(ge=0)] | None = Field(
        None, description="The most items that the user has had before."
    )


class Similar(ForLists):
    items: Ids | Id
    unknown: Literal["error", "skip"] = "error"


class Predict(_Body):
    frame: Frame


class Events(_Body):
    events: Frame = Field(examples=[[{"user_id": "196", "item_id": "50", "rating": 5}]])
    options: dict[str, Option] | None = Field(
        None, description="How to read `events`: the options of `convert`.", examples=[{}]
    )


class _Warned(BaseModel):
    warnings: list[str] = Field([], description="Present only if the request caused any.")


class Table(_Warned):
    rows: Rows


class Stored(_Warned):
    stored: int


class Refusal(BaseModel):
    detail: str


class Health(BaseModel):
    status: Literal["ok"]
    model: str
    label: str
    version: str
    loaded_at: str
    latest_event: str | None
    reload_failed: bool
    reload_error: str | None
