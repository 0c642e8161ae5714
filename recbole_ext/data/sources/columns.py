"""Which column holds what."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import islice

from recbole_ext.common.errors import DataError, suggest
from recbole_ext.common.settings import is_unset
from recbole_ext.data.converted import BASKET, EVENT, WEIGHT
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.table import Table
from recbole_ext.data.sources.values import text_or_blank

OPTION_OF = {
    "user_id": "user_column",
    "item_id": "item_column",
    "rating": "rating_column",
    "timestamp": "time_column",
    "review": "review_column",
    EVENT: "event_column",
    WEIGHT: "weight_column",
    BASKET: "basket_column",
}
IDS = ("user_id", "item_id")
_VISITS = ["sessionid", "session", "visitid"]
_THINGS = "item movie product book music song track film business article anime game video recipe"
_ORDERS = "basket order invoice receipt transaction"
_SAMPLED_CELLS = 1000
_PEOPLE = "user reviewer customer member visitor client"

# If a table has several of these, the first counts.
_USUAL_NAMES = {
    "user_id": [*(f"{word}id" for word in _PEOPLE.split()), "uid", *_PEOPLE.split(), "username", *_VISITS],
    "item_id": [
        *(f"{word}id" for word in _THINGS.split()),
        *("parentasin", "asin", "iid", "isbn", "sku"),
        *_THINGS.split(),
        "stockcode",
    ],
    "rating": ["rating", "ratings", "stars", "starrating", "overall", "score", "userrating", "bookrating"],
    "timestamp": [
        *("timestamp", "unixreviewtime", "unixtime", "sorttimestamp", "datetime", "createdat", "ratedat"),
        *("eventtime", "ts", "date", "time", "reviewdate", "reviewtime", "ratingdate"),
        *(f"{thing}date" for thing in ("invoice", "order", "purchase", "transaction")),
    ],
    "review": ["review", "reviewtext", "reviewbody", "text", "comment", "reviews", "comments"],
    EVENT: [
        *("event", "eventtype", "eventname", "action", "actiontype"),
        *("behavior", "behaviortype", "behaviour"),
    ],
    WEIGHT: ["quantity", "qty", "units", "menge", "plays", "playcount", "listencount", "count", "weight"],
    BASKET: [
        *(thing + number for thing in _ORDERS.split() for number in ("id", "no", "number")),
        *("basket", "invoice"),
    ],
}
# The names of fields that hold running text, with those that say most first. Only a thing's own name is text.
_THING = f"(?:(?:{'|'.join(_THINGS.split())}|original|english)_?)?"
_TEXTS = (
    *(
        rf"(?:\w+_)?{_THING}{word}"
        for word in ("desc(?:ription)?", "plot", "overview", "summary", "synopsis", "abstract", "text")
    ),
    *(f"{_THING}{word}" for word in ("title", "name")),
)


def text_fields(fields: Iterable[str]) -> list[str]:
    """Those that are named like text, with the one that says most first."""
    return _named_like(_TEXTS, fields)


def title_fields(fields: Iterable[str]) -> list[str]:
    return _named_like(_TEXTS[-2:], fields)


def _named_like(patterns: Iterable[str], fields: Iterable[str]) -> list[str]:
    shortest_first = sorted(fields, key=len)
    return [field for pattern in patterns for field in shortest_first if re.fullmatch(pattern, field)]


def column_key(name: object) -> str:
    """`User ID`, `userId` and `user_id:token` are one name."""
    return _key_of(str(name))


@lru_cache(1024)
def _key_of(name: str) -> str:
    return re.sub(r"[\W_]", "", re.sub(r":(token|float)(_seq)?$", "", name)).casefold()


def wanted_names(field: str, given: str | None) -> list[str]:
    return _USUAL_NAMES[field] if given is None else [column_key(given)]


def id_names(options: ValueOptions, fields: Iterable[str] = IDS) -> list[list[str]]:
    return [wanted_names(field, getattr(options, OPTION_OF[field])) for field in fields]


def given_names(options: ValueOptions) -> set[str]:
    return {column_key(name) for option in OPTION_OF.values() if (name := getattr(options, option))}


def is_header(cells: Iterable[object], keys: list[list[str]]) -> bool:
    """Whether the cells have one name from each list of `keys`."""
    names = set(map(column_key, cells))
    return all(not names.isdisjoint(usual) for usual in keys)


def key_names(kind: str, options: ValueOptions) -> list[str]:
    """The names that the column of ids may have in the table of the items or of the users."""
    if given := getattr(options, f"{kind}s_id_column"):
        return [column_key(given)]
    of_rows = getattr(options, f"{kind}_column")
    return [column_key(of_rows)] * bool(of_rows) + [*_USUAL_NAMES[f"{kind}_id"], "id"]


def pick(table: Table, names: Iterable[str], option: str) -> str | None:
    keys = list(map(column_key, table.columns))
    for name in (name for name in names if name in keys):
        found = [column for column, key in zip(table.columns, keys, strict=True) if key == name]
        if len(found) > 1:
            raise DataError(
                f"{table.name} has the columns {found[0]!r} and {found[1]!r}. Rename one, or choose with "
                f"--{option} if their names differ."
            )
        return found[0]
    return None


def choose_columns(table: Table, options: ValueOptions, needed: Collection[str] = IDS) -> dict[str, str]:
    """The column of each field that the table has. It must have those of the `needed` fields."""
    chosen: dict[str, str] = {}
    named, counts = given_names(options), Counter(map(column_key, table.columns))
    for field, option in OPTION_OF.items():
        given, is_needed = getattr(options, option), field in needed
        if given is not None and is_unset(given) and not is_needed:
            continue
        names = wanted_names(field, given)
        if not given:
            # One newcomer's history may span several visits, and an event is no reason to refuse a table.
            names = [name for name in names if name not in named and (is_needed or name not in _VISITS)]
            names = [name for name in names if field not in (EVENT, WEIGHT, BASKET) or counts[name] == 1]
        column = given if table.columns.count(given) == 1 else pick(table, names, option)
        if column and not given and field == WEIGHT and not _has_numbers(table, column):
            continue
        if column is None and (given or is_needed):
            raise missing_column(table, option, given)
        if column in chosen.values():
            raise DataError(
                f"--{option} names {column!r} of {table.name}, which is already taken. Name another."
            )
        if column is not None:
            chosen[field] = column
    return chosen


def _has_numbers(table: Table, column: str) -> bool:
    """A column named `weight` may hold `2 kg`, and one named `units` may hold `box`."""
    cells = list(filter(None, map(text_or_blank, islice(table.values(column), _SAMPLED_CELLS))))
    return 2 * sum(
        bool(re.fullmatch(r"[-+(\u2212]?[\d.,]+([eE][-+]?\d+)?[-)]?", cell)) for cell in cells
    ) >= len(cells)


def missing_column(table: Table, option: str, given: str | None) -> DataError:
    problem = f"has no column {given!r}" if given else f"has no column with a usual name for --{option}"
    hint = suggest(given, table.columns, list_all=False) if given else ""
    present = ", ".join(repr(column[:40]) for column in table.columns[:20])
    examples = {
        "items_id_column": "--items_columns=item,title",
        "users_id_column": "--users_columns=user,age",
    }
    columns = examples.get(option, "--columns=user,item,rating")
    return DataError(
        f"{table.name} {problem}. Its columns are {present}. {hint or f'Name one with --{option}.'} "
        f"For a file with no header, list its columns, as in {columns}."
    )
