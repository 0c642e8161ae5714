"""A saved model's answers, as columns. `load` and the server both ask here."""

import time
from collections.abc import Callable, Mapping
from copy import copy
from functools import cached_property
from logging import getLogger
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from safetensors.numpy import load_file

from recbole_ext.common.errors import DataError, SettingError
from recbole_ext.common.settings import excludes_seen
from recbole_ext.data.ids import listed_ids, some_of
from recbole_ext.runtime import folder as model_folder
from recbole_ext.runtime.compiled import Compiled, compiled_data
from recbole_ext.runtime.intake import options_from
from recbole_ext.runtime.lists import Columns, Later, RecommendOptions, TopKRanker
from recbole_ext.runtime.live import HeldRows, LaterRows
from recbole_ext.runtime.model import ModelData
from recbole_ext.runtime.refused import refused_among, warn_of_refused
from recbole_ext.runtime.rows import Row
from recbole_ext.runtime.rules import Rules, whole_number
from recbole_ext.runtime.scoring import Changed, Choose, Found, Scoring
from recbole_ext.runtime.similar import Likeness
from recbole_ext.runtime.tables import Given


class Network(Protocol):
    """The model as it was trained, for what its compiled form cannot do. A packed model has none."""

    @property
    def served(self) -> Scoring: ...

    @property
    def as_tested(self) -> Scoring: ...

    def predict(self, rows: list[Row]) -> np.ndarray: ...


class _CompiledFirst(Compiled):
    def __init__(self, data: ModelData, network: Callable[[], Network] | None) -> None:
        super().__init__(data)
        self._network = network

    def fresh(self, changed: Changed, choose: Choose, by_rating: bool) -> Found | None:
        is_newcomer = not changed.user and changed.is_of_source == bool(self._data.traits.source_config)
        needs_network = not self.reads_histories or (is_newcomer and not self.rates(changed))
        if self._network and needs_network and (is_newcomer or self._data.traits.takes_new_users):
            return self._network().served.fresh(changed, choose, by_rating)
        return super().fresh(changed, choose, by_rating)


def open_compiled(folder: Path) -> "Engine":
    """With no PyTorch."""

    def read(manifest: dict[str, Any], tensors: Path) -> Engine:
        if model_folder.COMPILED not in manifest:
            raise DataError(f"The model in {folder} is not compiled. Write it with `recbole-ext pack`.")
        return Engine(compiled_data(manifest, load_file(tensors)))

    return model_folder.read(model_folder.find(folder), read)


class Engine:
    """Threads may share it. The methods take the arguments that `Recommender` documents.

    `later` has the events that have come since the model was saved.
    """

    def __init__(self, data: ModelData, network: Callable[[], Network] | None = None) -> None:
        self.data, self._network, self._warns = data, network, data.traits.has_weak_lists
        self.later: LaterRows = HeldRows()
        # Why it has no test part, if it has none.
        self.untested = data.untested
        self.compiled = _CompiledFirst(data, network) if model_folder.COMPILED in data.manifest else None

    def with_later(self, later: LaterRows) -> "Engine":
        """It shares all else with this one."""
        other = copy(self)
        other.later = later
        return other

    @property
    def description(self) -> str:
        data = self.data
        note = f", {self.untested}, with no test score of its own" if self.untested else ""
        users = len(data.users.present) + len(self.new_users())
        return f"{data.traits.label} of {users:,} users and {len(data.items.present):,} items{note}"

    @property
    def _scoring(self) -> Scoring:
        return self.compiled or self._needed("This").served

    def _needed(self, what: str) -> Network:
        if self._network is None:
            raise SettingError(
                f"{what} needs the whole of recbole-ext, which a packed model lacks. Leave it out."
            )
        return self._network()

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness(self.data, self._scoring.item_space())

    @property
    def reads_later_rows_whole(self) -> bool:
        """Whether it needs no PyTorch for a list after later rows, nor for the ratings beside it."""
        compiled = self.compiled
        return bool(
            compiled
            and compiled.reads_histories
            and (not compiled.ratings or compiled.ratings.reads_histories)
        )

    def is_changed_by(self, rows: list[Row]) -> bool:
        data = self.data
        for user, own in HeldRows(rows).of((row.user_id for row in rows), ()).items():
            own, old = self._unsettled(own), data.log.of(int(data.users.look_up([user])[1][0]))
            if (
                data.merger.merged(old, own, data.items.look_up(row.item_id for row in own)[1].tolist())[0]
                is not old
            ):
                return True
        return False

    def new_users(self) -> list[str]:
        """Those who have only later events, of which the model can take some."""
        data = self.data
        ids, numbers = data.users.look_up(
            self.later.users(data.updates) if data.traits.takes_new_users else ()
        )
        return [
            user
            for user, rows in self.later.of(
                [ids[at] for at in np.flatnonzero(numbers == 0)], data.updates
            ).items()
            if any(map(data.merger.can_take, rows, data.items.look_up([row.item_id for row in rows])[1]))
        ]

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: Given | None = None,
        recent: Given | None = None,
        history_options: Mapping[str, Any] | None = None,
        exclude_seen: bool | None = None,
        as_tested: bool = False,
        by: str = "relevance",
        items: Any = None,
        exclude: Any = None,
        where: Any = None,
        unknown: str = "error",
        boost: Any = None,
        cap: Any = None,
        diversity: Any = None,
        max_repeats: Any = None,
    ) -> Columns:
        data, k = self.data, whole_number(k, "k", 1)
        _check_choice("by", by, ("relevance", "rating"))
        _check_choice("unknown", unknown, ("error", "skip", "popular"))
        if history is not None and (users is not None or as_tested or recent is not None):
            raise SettingError("A history stands for someone new. Leave out users, recent and as_tested.")
        if as_tested and recent is not None:
            raise SettingError("The test knew no recent events. Leave out recent or as_tested.")
        if by == "rating" and not data.facts["has_ratings"]:
            raise SettingError(
                "The model was trained without ratings, so it cannot order by them. Leave out by."
            )
        if as_tested and self.untested:
            raise SettingError(
                f"This model was {self.untested}, so it has no test part. Leave out as_tested."
            )
        hides = excludes_seen(data.config) if exclude_seen is None else exclude_seen
        barred = np.flatnonzero(~(data.filters.allowed(items, exclude, where) & data.candidates(as_tested)))
        rules = None
        if any(rule is not None for rule in (boost, cap, diversity, max_repeats)):
            rules = Rules(data.filters, lambda: self.likeness, boost, cap, diversity, max_repeats)
        options = RecommendOptions(k, barred, hides, as_tested, by == "rating", unknown, rules)
        ranker = TopKRanker(
            data, self._needed("as_tested").as_tested if as_tested else self._scoring, options
        )
        if history is None:
            rows = [] if recent is None else data.intake.history(recent, options_from(history_options))
            lists = ranker.for_users(*self._asked(users, rows, options))
        else:
            lists = ranker.for_newcomers(
                data.newcomers.intake.history(history, options_from(history_options))
            )
        if self._warns and by != "rating":
            self._warns = False
            getLogger().warning(
                f"This {data.config['model']} model orders its lists by the predicted rating. "
                "Such lists are weak, since a rating says little about what a user will pick. "
                "For better ones, train the model Blend, or set blend=True."
            )
        return lists

    def _asked(
        self, users: Any, recent: list[Row], options: RecommendOptions
    ) -> tuple[np.ndarray, np.ndarray, dict[str, Later]]:
        """The users' ids and numbers, and the rows of theirs that the model lacks."""
        data, is_named = self.data, bool(recent) and recent[0].user_id is not None
        owners = data.users.as_known([row.user_id for row in recent])[0] if is_named else []
        if users is None and not recent:
            new = [] if options.as_tested else self.new_users()
            ids = [*data.users.raw[data.users.present], *new]
            numbers = np.append(data.users.present, np.zeros(len(new), np.int64))
        else:
            ids, numbers = data.users.as_known(
                list(dict.fromkeys(owners)) if users is None else listed_ids(users)
            )
        kept = {} if options.as_tested else self.later.of(ids, data.updates)
        later = {user: Later(self._unsettled(rows)) for user, rows in kept.items()}
        if recent:
            if not is_named and len(set(ids)) != 1:
                raise DataError(
                    "`recent` does not say whose events it has. Name one user, or give it a user_id."
                )
            if is_named and (others := sorted(set(owners) - set(ids))):
                raise DataError(
                    f"`recent` has events of {some_of(others)}. Name them in users, or drop those rows."
                )
            if options.unknown == "error":
                data.items.numbers([row.item_id for row in recent if row.is_positive])
            own: dict[str, list[Row]] = {}
            for user, row in zip(owners or ids[:1] * len(recent), recent, strict=True):
                own.setdefault(user, []).append(row)
            later |= {user: later.get(user, Later())._replace(recent=rows) for user, rows in own.items()}
        return np.array(ids, object), numbers, later

    def _unsettled(self, rows: list[Row]) -> list[Row]:
        """A return that is sent twice, or that the model has applied, cancels nothing further."""
        if len(settled := self.data.marks.settled):
            keys = np.array([row.key for row in rows])
            is_settled = settled[settled.searchsorted(keys).clip(max=len(settled) - 1)] == keys
            rows = [
                row for row, is_old in zip(rows, is_settled, strict=True) if not (is_old and row.is_timed)
            ]
        once = {
            row.key if row.is_return and row.is_timed else (place,): row for place, row in enumerate(rows)
        }
        return list(once.values())

    def similar_items(
        self, items: Any, k: int = 10, *, exclude: Any = None, where: Any = None, unknown: str = "error"
    ) -> Columns:
        data, k, wanted = self.data, whole_number(k, "k", 1), listed_ids(items)
        _check_choice("unknown", unknown, ("error", "skip"))
        numbers = data.items.numbers(wanted) if unknown == "error" else data.items.look_up(wanted)[1]
        allowed = data.filters.allowed(None, exclude, where) & data.catalogue
        return self.likeness.nearest(numbers[numbers > 0], k, allowed)

    def predict(self, frame: Given) -> np.ndarray:
        """With no network, every pair is scored as of its user's latest stored event."""
        data, rows = self.data, self.data.intake.pairs(frame)
        if self._network or self.compiled is None:
            return self._needed("This").predict(rows)
        if any(row.is_timed or row.fields for row in rows):
            self._needed("A pair's time or further field")
        users, items = data.users.numbers(row[0] for row in rows), data.items.numbers(row[1] for row in rows)
        if self.compiled.ratings and data.scale:
            return data.scale.clip(self.compiled.ratings.known(users, items)).astype(float)
        scores = np.empty(len(rows))
        for user in np.unique(users):
            scores[users == user] = self.compiled.relevance(user[None])[0, items[users == user]]
        return data.scale.clip(scores) if data.scale and data.traits.gives_ratings else scores

    def live_rows(self, events: Given, options: Mapping[str, Any] | None = None) -> list[Row]:
        """Events that are happening now, for an `EventStore`. One with no time gets the present one."""
        data, clock = self.data, self.data.intake.clock
        rows = data.read_events(events, options_from(options))
        warn_of_refused(data.traits, data.items, refused_among(data, rows))
        if not clock.is_dated:
            return rows
        now = round(time.time() / clock.tick, 0 if clock.tick < 1 else 9)
        return [row if row.is_timed else row._replace(time=now, is_timed=True) for row in rows]

    @property
    def latest_event(self) -> float | None:
        """In seconds since 1970. None if the model's times are no dates."""
        clock = self.data.intake.clock
        return clock.latest_event * clock.tick if clock.is_dated else None


def _check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise SettingError(f"{name} is {value!r}, but must be {' or '.join(map(repr, choices))}.")
