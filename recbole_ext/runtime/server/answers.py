"""The work behind each route, and how large it is."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from pydantic_core import to_json

from recbole_ext.common.errors import SettingError
from recbole_ext.data.ids import listed_ids
from recbole_ext.data.sources.columns import column_key, wanted_names
from recbole_ext.runtime.engine import Engine
from recbole_ext.runtime.lists import Columns
from recbole_ext.runtime.server import bodies, limits
from recbole_ext.runtime.server.live_events import LiveEvents
from recbole_ext.runtime.server.request_warnings import collected_warnings
from recbole_ext.runtime.tables import records

# No other thread runs while JSON is written, so it is written a few rows at a time.
_ROWS_AT_ONCE = 500
# With any other argument, a list may need a table, an index or a network that is built on first use.
_OF_QUICK_LISTS = {"users", "k", "exclude", "items", "exclude_seen", "unknown", "max_repeats"}
_DEFAULTS = {name: field.default for name, field in bodies.Recommend.model_fields.items()}


class Answer(NamedTuple):
    """`members` are those of the reply's JSON object. The rest is for the metrics and the request log."""

    members: bytes
    logged: Callable[[], dict[str, Any]] = dict
    fallbacks: int = 0
    stored: int = 0


class Job(NamedTuple):
    """`size` is 1 for the largest job that counts as small. One that `is_quick` may do without a thread."""

    size: float
    work: Callable[[Engine, LiveEvents], Answer]
    is_quick: bool = False

    def reply(self, engine: Engine, store: LiveEvents) -> tuple[bytes, Answer]:
        with collected_warnings() as warnings:
            answer = self.work(engine, store)
        rest = b',"warnings":%b' % json.dumps(warnings).encode() if warnings else b""
        return b"{%b%b}" % (answer.members, rest), answer


def recommend(body: bodies.Recommend, current: Engine) -> Job:
    """The best items for each of `users`, or for the newcomers in `history`."""
    given = {
        name: value for name in body.model_fields_set if (value := getattr(body, name)) != _DEFAULTS[name]
    }
    tables: dict[str, Any] = {
        name: records(given[name], name) for name in ("history", "recent") if name in given
    }
    rows = body.history or body.recent or []
    if body.history is not None or (body.recent and body.users is None):
        owners = _owners_in(rows, body.history_options or {}, current)
    elif body.users is None:
        owners = current.data.users.raw[current.data.users.present].tolist()
    else:
        owners = listed_ids(body.users)

    def work(engine: Engine, store: LiveEvents) -> Answer:
        if body.users is None and body.history is None and not body.recent and not body.as_tested:
            # Those who have only live events are too slow to count in the event loop.
            _size_of_lists(owners + engine.new_users(), body)
        lists = engine.recommend(**given | tables)
        firsts = lists["fallback"][lists["rank"] == 1] if "fallback" in lists else ()
        return Answer(
            _as_rows(_parts(lists)),
            lambda: {"users": owners, "items": _items_by("user_id", lists)},
            fallbacks=int(sum(firsts)),
        )

    size = max(_size_of_lists(owners, body), len(rows) / limits.SMALL_ROWS)
    if body.boost or body.cap or body.diversity:
        values = sum(map(len, (body.boost or {}).values())) + len(body.cap or ())
        size = max(size, values / limits.SMALL_VALUES, len(owners) * body.k / limits.SMALL_RULED_ROWS)
    is_quick = (
        given.keys() <= _OF_QUICK_LISTS
        and body.users is not None
        and len(owners) <= limits.QUICK_LISTS
        and len(owners) * body.k <= limits.QUICK_ROWS
    )
    return Job(size, work, is_quick)


def similar(body: bodies.Similar, current: Engine) -> Job:
    """The items most like each of `items`."""

    def work(engine: Engine, store: LiveEvents) -> Answer:
        lists = engine.similar_items(**dict(body))
        return Answer(_as_rows(_parts(lists)), lambda: {"items": _items_by("query_id", lists)})

    return Job(_size_of_lists(listed_ids(body.items), body), work)


def predict(body: bodies.Predict, current: Engine) -> Job:
    """Each row of `frame`, with its `prediction`."""

    def work(engine: Engine, store: LiveEvents) -> Answer:
        predictions = engine.predict(records(body.frame, "frame")).tolist() if body.frame else []
        rows = [row | {"prediction": each} for row, each in zip(body.frame, predictions, strict=True)]
        return Answer(_as_rows([rows]))

    return Job(len(body.frame) / limits.SMALL_ROWS, work)


def events(body: bodies.Events, current: Engine) -> Job:
    """Stores all of `events` or none. The reply comes once they are on disk, and the next list knows them."""

    def work(engine: Engine, store: LiveEvents) -> Answer:
        if rows := engine.live_rows(records(body.events, "events"), body.options) if body.events else []:
            store.add(rows)
        return Answer(b'"stored":%d' % len(rows), lambda: {"stored": len(rows)}, stored=len(rows))

    return Job(len(body.events) / limits.SMALL_ROWS, work)


def _owners_in(rows: bodies.Rows, options: dict[str, Any], engine: Engine) -> list[Any]:
    """The distinct cells of the column that may name the most users."""
    config = engine.data.config
    named = [
        config["USER_ID_FIELD"],
        *(each.get("user_column") for each in (options, config["conversion"] or {})),
    ]
    names = {*wanted_names("user_id", None), *map(column_key, filter(None, named))}
    columns = [key for key in {key for row in rows for key in row} if column_key(key) in names]
    return max((list({row.get(column): None for row in rows}) for column in columns), key=len, default=[None])


def _size_of_lists(owners: list[Any], body: bodies.ForLists) -> float:
    """Lists past the limits are refused."""
    lists, rows = len(owners), len(owners) * body.k
    if lists > limits.MOST_USERS or rows > limits.MOST_LISTED:
        raise SettingError(
            f"The request is for {lists:,} lists of {body.k:,}, but the limits are {limits.MOST_USERS:,} "
            f"lists and {limits.MOST_LISTED:,} rows. Name fewer users, or lower k."
        )
    if len(to_json(owners)) * body.k > limits.MOST_BYTES_OF_IDS:
        raise SettingError(
            f"The reply would repeat these ids in more than {limits.MOST_BYTES_OF_IDS:,} bytes. Name fewer "
            "users, or lower k."
        )
    values = len(bodies.values_in(body.where))
    return max(lists / limits.SMALL_LISTS, rows / limits.SMALL_ROWS, values / limits.SMALL_VALUES)


def _parts(table: Columns) -> Iterator[bodies.Rows]:
    for start in range(0, len(table["rank"]), _ROWS_AT_ONCE):
        some = [cells[start : start + _ROWS_AT_ONCE].tolist() for cells in table.values()]
        yield [dict(zip(table, row, strict=False)) for row in zip(*some, strict=True)]


def _as_rows(parts: Iterable[bodies.Rows]) -> bytes:
    return b'"rows":[%b]' % b",".join([to_json(part, inf_nan_mode="null")[1:-1] for part in parts])


def _items_by(column: str, lists: Columns) -> dict[str, list[str]]:
    items: dict[str, list[str]] = {}
    for owner, item in zip(lists[column].tolist(), lists["item_id"].tolist(), strict=True):
        items.setdefault(owner or "", []).append(item)
    return items
