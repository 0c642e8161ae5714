"""A saved model, ready to be asked."""

from collections.abc import Iterable
from contextlib import suppress
from logging import getLogger
from numbers import Integral
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from recbole_ext.data.datasets.stored import PART, TEST
from recbole_ext.data.rows import take
from recbole_ext.errors import DataError, SettingError
from recbole_ext.inference.explanation import Explanation
from recbole_ext.inference.inputs import ORDER, columns_of, history_of, row_fields_of, ticks_of
from recbole_ext.inference.top import best_places
from recbole_ext.models.rating_model import RatingBase, RatingModel
from recbole_ext.models.recbole_serving import scorer_for
from recbole_ext.models.serving import Weights
from recbole_ext.ragged import spans
from recbole_ext.run_settings import excludes_seen
from recbole_ext.sources.values import as_text, is_list
from recbole_ext.training import saved_model

from recbole.data.interaction import Interaction

_SCORES_AT_ONCE, _ROWS_AT_ONCE = 2**20, 4096


class _Wish(NamedTuple):
    k: int
    exclude_seen: bool
    as_tested: bool
    by_rating: bool


def load(path: str | Path) -> "Recommender":
    """Open the folder `model` that a run wrote in its `results_dir`."""
    return Recommender(Path(path).expanduser())


class Recommender:
    def __init__(self, folder: Path) -> None:
        self._model, self._data = model, data = saved_model.restore(folder)
        self._scorer = scorer_for(model, data)
        self._lock = Lock()
        self._users_of_events, self._items_of_events = (
            data.events[data.uid_field],
            data.events[data.iid_field],
        )
        self._is_tested = data.events[PART] == TEST
        self._untested_ends = data.starts[1:] - self._users_of_events[self._is_tested].bincount(
            minlength=data.user_num
        )
        places = self._is_tested.nonzero().squeeze(1)
        self._tested_pairs, order = self._keys(
            self._users_of_events[places], self._items_of_events[places]
        ).sort(stable=True)
        self._tested_places = places[order]
        self._outside_catalogue = self._items_of_events.bincount(minlength=data.item_num) == 0
        self._untested_items = self._items_of_events[self._is_tested].bincount(minlength=data.item_num) == 0
        self._warns = isinstance(model, RatingModel) and not self._scorer.has_lists

    def __repr__(self) -> str:
        return f"<{self._data.config['model']} of {len(self.users):,} users and {len(self.items):,} items>"

    @property
    def users(self) -> list[str]:
        return self._scorer.users.raw[1:].tolist()

    @property
    def items(self) -> list[str]:
        return self._scorer.items.raw[1:].tolist()

    def predict(self, frame: pd.DataFrame) -> pd.Series:
        """A rating, or else a ranking score, for each row's `user_id`, `item_id` and optional `timestamp`.

        A pair of the run's test part is scored as it was in the test, and so never from its own rating.
        """
        predictions = torch.empty(len(frame) if isinstance(frame, pd.DataFrame) else 0)
        with self._lock:
            for places, rows in self._rows_for_pairs(frame):
                predictions[places] = self._scorer.predict(rows)
        return pd.Series(predictions.double().numpy(), frame.index, name="prediction")

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: pd.DataFrame | None = None,
        exclude_seen: bool | None = None,
        as_tested: bool = False,
        by: str = "relevance",
    ) -> pd.DataFrame:
        """The best `k` items for each of `users`, for all users, or for the newcomers in `history`.

        They are ordered by the column `relevance`, or with `by="rating"` by the column `score`.
        A user's own items are left out, unless the run or this call has `exclude_seen=False`.
        With `as_tested`, the events of the run's test part are unknown.
        """
        if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
            raise SettingError(f"k is {k!r}, but must be a whole number from 1 up.")
        if history is not None and (users is not None or as_tested):
            raise SettingError("A history stands for someone new. Leave out users and as_tested.")
        if by not in ("relevance", "rating"):
            raise SettingError(f"by is {by!r}, but must be 'relevance' or 'rating'.")
        if by == "rating" and not self._data.has_ratings:
            raise SettingError(
                "The model was trained without ratings, so it cannot order by them. Leave out by."
            )
        if exclude_seen is None:
            exclude_seen = excludes_seen(self._data.config)
        wish = _Wish(int(k), exclude_seen, as_tested, by == "rating")
        with self._lock:
            lists = list(
                self._for_users(users, wish) if history is None else self._for_newcomers(history, wish)
            )
            if self._warns and by != "rating":
                self._warns = False
                getLogger().warning(
                    f"This {self._data.config['model']} model orders its lists by the predicted rating. "
                    "Such lists are weak, since a rating says little about what a user will pick. "
                    "For better ones, train TAMMF, HARMF or NMACDR with their defaults."
                )
        nobody = torch.zeros(0, dtype=torch.long)
        return pd.concat(
            lists or [self._table([], nobody, nobody, nobody, nobody, nobody)], ignore_index=True
        )

    def explain(self, user: Any, item: Any) -> Explanation:
        """What puts the item in the user's list, and the attention weights behind `predict` for the pair."""
        data, scorer = self._data, self._scorer
        with self._lock:
            ((_, row),) = self._rows_for_pairs(pd.DataFrame({"user_id": [user], "item_id": [item]}))
            tables, notes, draw = self._weights(row)
            if scorer.has_lists:
                pair = int(row[data.uid_field]), int(row[data.iid_field])
                tables = tables | scorer.reasons(*pair)
                relevance, prior = (
                    scorer.relevance(row, False)[0, pair[1]],
                    self._model.lists.arrays["prior"][pair[1]],
                )
                notes = [
                    *notes,
                    f"Its relevance for a list is {relevance:.3f}, of which {prior:.3f} is the same for "
                    "every user. The column `adds` has the largest parts of the rest.",
                ]
            score = scorer.predict(row).item()
        about = scorer.items.columns(row[data.iid_field])
        title = about["title"][0] if "title" in about else None
        return Explanation(
            data.config["model"], as_text(user), about["item_id"][0], title, score, tables, notes, draw
        )

    def _weights(self, row: Interaction) -> Weights:
        """A model that has lists can explain those, even if it has no attention or was given no ratings."""
        if not self._scorer.has_lists:
            return self._scorer.weights(row)
        with suppress(SettingError):
            if self._data.has_ratings:
                return self._scorer.weights(row)
        return Weights({}, [])

    def _keys(self, users: Tensor, items: Tensor) -> Tensor:
        return users * self._data.item_num + items

    def _rows_for_pairs(self, frame: pd.DataFrame) -> Iterable[tuple[Tensor, Interaction]]:
        data, columns = self._data, columns_of(frame, self._data, ["user_id", "item_id"])
        users, items = (
            self._scorer.users.numbers(columns["user_id"]),
            self._scorer.items.numbers(columns["item_id"]),
        )
        times = None
        if "timestamp" in columns and data.has_times:
            times = ticks_of(columns["timestamp"], data)
        context = row_fields_of(frame, data)
        is_tested, events = self._find_in_test(self._keys(users, items), times)
        ends = data.starts[users + 1] if times is None else self._ends_at(users, times)
        ends = torch.where(is_tested, events if data.tests_next_item else self._untested_ends[users], ends)
        for tested in (True, False):
            chosen = (is_tested == tested).nonzero().squeeze(1)
            for some in chosen.split(_ROWS_AT_ONCE) if len(chosen) else ():
                rows = self._scorer.rows(users[some], ends[some], tested)
                rows[data.iid_field] = items[some]
                if times is not None or (tested and data.has_times):
                    rows[data.time_field] = (
                        data.events[data.time_field][events[some]] if times is None else times[some]
                    )
                for field in data.row_fields if tested else ():
                    rows[field] = data.events[field][events[some]]
                rows.interaction.update({field: column[some] for field, column in context.items()})
                yield some, rows

    def _find_in_test(self, keys: Tensor, times: Tensor | None) -> tuple[Tensor, Tensor]:
        """Whether each row was tested, and as which event. With no times, a pair's events take turns."""
        first, end = (torch.searchsorted(self._tested_pairs, keys, right=right) for right in (False, True))
        places, last = self._tested_places, len(self._tested_places) - 1
        if times is None:
            turn = torch.tensor(pd.Series(keys).groupby(keys.numpy()).cumcount().to_numpy())
            return end > first, places[(first + turn % (end - first).clamp(min=1)).clamp(max=last)]
        of_events = self._data.events[self._data.time_field]
        while (is_other := (first < end) & (of_events[places[first.clamp(max=last)]] != times)).any():
            first = first + is_other
        return end > first, places[first.clamp(max=last)]

    def _ends_at(self, users: Tensor, times: Tensor) -> Tensor:
        """Where each user's events from that time on begin, by bisection."""
        low, high, of_events = (
            self._data.starts[users],
            self._data.starts[users + 1],
            self._scorer.latest.events[self._data.time_field],
        )
        while (is_open := low < high).any():
            middle = (low + high) // 2
            is_earlier = is_open & (of_events[middle.clamp(max=len(of_events) - 1)] < times)
            low, high = torch.where(is_earlier, middle + 1, low), torch.where(is_earlier, high, middle)
        return low

    def _for_users(self, users: Any, wish: _Wish) -> Iterable[pd.DataFrame]:
        data, ids = self._data, self._scorer.users
        if users is None:
            numbers = torch.arange(1, data.user_num)
        else:
            is_many = is_list(users) or (isinstance(users, Iterable) and not isinstance(users, str | bytes))
            numbers = ids.numbers(users if is_many else [users])
        for some in numbers.split(max(1, _SCORES_AT_ONCE // data.item_num)) if len(numbers) else ():
            ends = self._untested_ends[some] if wish.as_tested else data.starts[some + 1]
            row, places = spans(data.starts[some], data.starts[some + 1] - data.starts[some])
            known = ~(self._is_tested[places] & wish.as_tested)
            seen = row[known], self._items_of_events[places[known]]
            yield self._best(self._scorer.rows(some, ends, wish.as_tested), ids.raw[some.numpy()], seen, wish)

    def _for_newcomers(self, history: pd.DataFrame, wish: _Wish) -> Iterable[pd.DataFrame]:
        scorer, reads_ratings = self._scorer, isinstance(self._model, RatingBase) and self._data.has_ratings
        columns = columns_of(history, scorer.history_data, ["item_id", *["rating"] * reads_ratings])
        if history.empty:
            raise DataError("The history has no rows. Give at least one item.")
        owners = columns["user_id"].map(as_text) if "user_id" in columns else pd.Series("", history.index)
        if "user_id" in columns and (owners == "").any():
            raise DataError(
                f"In row {(owners == '').idxmax()} of the history, the user is blank. Fill it in."
            )
        everyones, written = history_of(columns, scorer.history_items, scorer.history_data, reads_ratings)
        for owner, places in owners.groupby(owners.to_numpy(), sort=False).indices.items():
            places = places[everyones[ORDER][places].argsort(stable=True).numpy()]
            events, texts = take(everyones, torch.from_numpy(places)), [written[place] for place in places]
            # A history of another domain has none of these items.
            items = events[scorer.history_data.iid_field][
                : None if scorer.history_items is scorer.items else 0
            ]
            with scorer.new_user(events, texts) as row:
                best = self._best(row, [owner or None], (0 * items, items), wish, events)
            yield best

    def _best(
        self,
        rows: Interaction,
        owners: Any,
        seen: tuple[Tensor, Tensor],
        wish: _Wish,
        history: Interaction | None = None,
    ) -> pd.DataFrame:
        scorer = self._scorer
        relevance = scorer.relevance(rows, wish.as_tested, history)
        order = scorer.full_sort(rows) if wish.by_rating and scorer.has_lists else relevance
        is_new_only = wish.as_tested and self._data.tests_new_items
        candidates = order.masked_fill(
            self._untested_items if is_new_only else self._outside_catalogue, -torch.inf
        )
        if wish.exclude_seen:
            candidates[seen] = -torch.inf
        row, rank, items = best_places(candidates, wish.k)
        scores = order[row, items]
        if scorer.has_lists and self._data.has_ratings and not wish.by_rating and len(row):
            pairs = take(rows, row)
            pairs[self._data.iid_field] = items
            scores = torch.cat(
                [scorer.ratings(take(pairs, some)) for some in torch.arange(len(row)).split(_ROWS_AT_ONCE)]
            )
        return self._table(owners, row, rank, items, scores, relevance[row, items])

    def _table(
        self, owners: Any, row: Tensor, rank: Tensor, items: Tensor, scores: Tensor, relevance: Tensor
    ) -> pd.DataFrame:
        users = pd.Series(owners, dtype=object).to_numpy()[row.numpy()]
        table = {
            "user_id": users,
            "rank": rank + 1,
            **self._scorer.items.columns(items),
            "score": scores.double(),
        }
        # A model of the first format answers exactly as it did.
        return pd.DataFrame(
            table | ({"relevance": relevance.double()} if self._data.format_version > 1 else {})
        )
