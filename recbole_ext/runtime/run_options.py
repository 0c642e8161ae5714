"""The options by which a model's data were converted, as far as they fit a later table."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from recbole_ext.common.settings import is_unset
from recbole_ext.data.converted import CONVERSION
from recbole_ext.data.sources.columns import OPTION_OF, column_key
from recbole_ext.data.sources.events import ORDER
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.table import BadValue, Table
from recbole_ext.data.sources.values import as_number

FIELD_OF = {
    "user_column": "USER_ID_FIELD",
    "item_column": "ITEM_ID_FIELD",
    "rating_column": "RATING_FIELD",
    "time_column": "TIME_FIELD",
    "review_column": "text_field",
    "weight_column": "WEIGHT_FIELD",
    "basket_column": "BASKET_FIELD",
    "items_id_column": "ITEM_ID_FIELD",
    "users_id_column": "USER_ID_FIELD",
}
_OF_COLUMNS = (*OPTION_OF.values(), "items_id_column", "users_id_column")
_OF_ANY_TABLE = ("missing_ids", "missing_ratings", "whole_ids")


def stored_options(config: Any) -> dict[str, Any]:
    return config[CONVERSION] or {}


def fitting_options(
    table: Table, given: ValueOptions, config: Any, needed: Collection[str] = ()
) -> ValueOptions:
    """What is given counts first. A column may also have the name of the run's field."""
    stored, options = stored_options(config), given.model_dump(exclude_defaults=True)
    keys = set(map(column_key, table.columns))
    free = keys - {column_key(options.get(key, "")) for key in OPTION_OF.values()}
    if column_key(given.time_column) == ORDER and ORDER not in keys:
        # Events with no times keep their order anyway.
        options["time_column"] = "none"
    for option in (option for option in _OF_COLUMNS if option not in options):
        names = [stored.get(option), config[FIELD_OF[option]] if option in FIELD_OF else None]
        if names[0] and is_unset(names[0]) and option not in map(OPTION_OF.get, needed):
            options[option] = names[0]
        elif name := next((name for name in names if name and column_key(name) in free), None):
            options[option] = name
            free -= {column_key(name)} if option in OPTION_OF.values() else set()
    if outcomes := stored.get("outcome_column"):
        present = [name for name in outcomes.split(",") if column_key(name) in keys]
        options.setdefault("outcome_column", "none" if is_unset(outcomes) else ",".join(present) or None)
    return type(given).read({key: stored[key] for key in _OF_ANY_TABLE if key in stored} | options)


def with_decimal(options: ValueOptions, cells: Any, config: Any) -> ValueOptions:
    """The stored mark, unless one of `cells` is a number that has the other."""
    mark = stored_options(config).get("decimal")
    if options.decimal or not mark:
        return options
    other = "," if mark == "." else "."
    for cell in cells:
        with suppress(BadValue):
            text = str(cell).strip()
            is_other = not isinstance(cell, str) or as_number(text, mark) is None
            if other in text and is_other and as_number(text, other) is not None:
                return options
    return options.model_copy(update={"decimal": mark})
