"""What a request may hold, and what a reply holds."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, StrictStr

MOST_BYTES = 2**20
MOST_USERS, MOST_K, MOST_ROWS, MOST_LISTED = 1000, 1000, 10_000, 100_000

Id = StrictStr | StrictInt | Annotated[StrictFloat, Field(allow_inf_nan=False)]
Frame = Annotated[
    list[dict[str, Id | StrictBool | None]], Field(max_length=MOST_ROWS, description="A table, row by row.")
]
Ids = Annotated[list[Id], Field(max_length=MOST_USERS)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _ForLists(_Body):
    k: Annotated[StrictInt, Field(ge=1, le=MOST_K)] = 10
    exclude: list[Id] | Id | None = Field(None, description="Items to leave out.")
    where: dict[str, list[Id | StrictBool] | Id | StrictBool] | None = Field(
        None,
        description="For columns of the item table, the values to keep.",
        examples=[{"genre": ["Drama"]}],
    )


class Recommend(_ForLists):
    users: Ids | Id | None = Field(None, examples=[["196"]])
    history: Frame | None = None
    items: list[Id] | Id | None = Field(None, description="The only items that may be listed.")
    exclude_seen: StrictBool | None = None
    as_tested: StrictBool = False
    by: Literal["relevance", "rating"] = "relevance"
    unknown: Literal["error", "skip", "popular"] = "error"


class Similar(_ForLists):
    items: Ids | Id
    unknown: Literal["error", "skip"] = "error"


class Predict(_Body):
    frame: Frame


class Rows(BaseModel):
    rows: list[dict[str, Any]]


class Refusal(BaseModel):
    detail: str


class Health(BaseModel):
    status: Literal["ok"]
    model: str
    loaded_at: str
