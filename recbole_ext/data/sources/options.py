"""What a user can tell a conversion. The command's flags are made from these fields."""

import codecs
import re
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, field_validator

from recbole_ext.common.errors import SettingError, suggest
from recbole_ext.common.settings import Settings, is_unset

OF_A_CONVERSION_ALONE = frozenset({"overwrite", "filter_columns"})


class ValueOptions(Settings):
    """For any table, in a file or in memory."""

    user_column: str | None = Field(None, description="the column of the users' ids")
    item_column: str | None = Field(None, description="the column of the items' ids")
    rating_column: str | None = Field(None, description="the column of the ratings, or none")
    time_column: str | None = Field(
        None, description="the column of the times, none, or order for the rows' order"
    )
    review_column: str | None = Field(None, description="the column of the reviews, or none")
    event_column: str | None = Field(None, description="the column of the kinds of event, or none")
    weight_column: str | None = Field(
        None, description="the column of the quantities or play counts, or none"
    )
    basket_column: str | None = Field(None, description="the column of the orders' ids, or none")
    outcome_column: str | None = Field(
        None, description="the columns by which a row can say no, such as quantity,click; or none"
    )
    missing_ratings: str | None = Field(
        None, description='ratings that stand for "not rated", whose rows to set aside: -1,99; or none'
    )
    whole_ids: bool = Field(False, description="take an item's cell for one id, though it looks like a list")
    missing_ids: str | None = Field(
        None, description="ids that stand for nobody, whose rows to drop: NA,guest"
    )
    items_id_column: str | None = Field(None, description="the column of the ids in the item table")
    filter_columns: str | None = Field(
        None,
        description="columns of the item table that only filter lists, and are no features: stock,region",
    )
    users_id_column: str | None = Field(None, description="the column of the ids in the user table")
    decimal: Literal[".", ","] | None = Field(None, description="the decimal mark: . or ,")
    time_unit: Literal["s", "ms", "us", "ns", "d", "excel"] | None = Field(
        None, description="the unit of times that are numbers: s, ms, us, ns, d or excel"
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="the order in a date like 03/04/21: dmy, mdy or ymd"
    )
    time_format: str | None = Field(None, description="a strptime format for the times")
    skip_bad_rows: bool = Field(False, description="leave out rows that cannot be read, and list them")
    overwrite: bool = Field(False, description="replace a data set of the same name")

    @field_validator("missing_ids", "missing_ratings", "outcome_column", "filter_columns", mode="before")
    @classmethod
    def _join(cls, values: Any) -> Any:
        values = [values] if isinstance(values, int | float) else values
        return ",".join(map(str, values)) if isinstance(values, list | tuple | set) else values

    @field_validator("missing_ratings")
    @classmethod
    def _are_numbers(cls, codes: str | None) -> str | None:
        if not is_unset(codes) and not re.fullmatch(r"( *[+-]?\d+(\.\d*)? *(,|$))+", str(codes)):
            raise ValueError("numbers such as -1,99, or none")
        return codes

    @classmethod
    def given(cls, values: dict[str, Any]) -> Self:
        for key in values.keys() - cls.model_fields.keys():
            raise SettingError(f"There is no option {key!r}. {suggest(key, cls.model_fields)}".strip())
        return cls.read(values)


class FileOptions(ValueOptions):
    encoding: str | None = Field(None, description="the files' encoding, if it is not UTF-8")
    separator: str | None = Field(None, description="what separates the columns: a sign, tab or space")
    sheet: str | None = Field(None, description="the sheet of a workbook that holds the interactions")
    skip_lines: NonNegativeInt | None = Field(None, description="the lines above the header or the rows")
    columns: str | None = Field(None, description="for a file with no header, its columns: user,item,rating")
    items_columns: str | None = Field(None, description="the same for the item table")
    users_columns: str | None = Field(None, description="the same for the user table")

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError("an encoding that Python knows, such as windows-1252") from None
        return name and codecs.lookup(name).name

    @field_validator("separator")
    @classmethod
    def _spell_out(cls, separator: str | None) -> str | None:
        if separator in ("", '"', "\n", "\r"):
            raise ValueError("a sign such as ; or |, or the word tab or space")
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(str(separator).lower(), separator)


# Those for the tables that a saved model is given.
LATER_OPTIONS = [key for key in FileOptions.model_fields if key not in OF_A_CONVERSION_ALONE]
