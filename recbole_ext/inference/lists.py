"""The best items for known users, for newcomers and for the unknown."""

from collections.abc import Iterator
from logging import getLogger
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.common.errors import DataError
from recbole_ext.common.ragged import spans
from recbole_ext.data.datasets.meaning import KIND
from recbole_ext.data.datasets.passed_over import PassedOver
from recbole_ext.data.datasets.rows import take
from recbole_ext.data.datasets.stored import PART, TEST
from recbole_ext.data.ids import listed_ids, some_of
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.values import as_text
from recbole_ext.inference.intake import Intake
from recbole_ext.inference.new_events import said_again
from recbole_ext.inference.pairs import Pairs
from recbole_ext.inference.returns import after_returns, returns_among
from recbole_ext.inference.top import best_places
from recbole_ext.inference.twins import Twins
from recbole_ext.models.serving import Scorer

from recbole.data.interaction import Interaction

SCORES_AT_ONCE, _USERS_AT_ONCE, _ROWS_AT_ONCE = 2**22, 1024, 4096


class RecommendOptions(NamedTuple):
    k: int
    allowed: Tensor
    exclude_seen: bool
    as_tested: bool
    by_rating: bool
    unknown: str


class Found(NamedTuple):
    """A row for each listed item. `owner` is a place among the users that were asked for."""

    owner: Tensor
    rank: Tensor
    item: Tensor
    score: Tensor
    relevance: Tensor


class TopKRanker:
    def __init__(self, scorer: Scorer, pairs: Pairs, passed: PassedOver) -> None:
        self.scorer, self.twins, self._pairs, self._passed = scorer, Twins(scorer), pairs, passed
        self._data = data = scorer.dataset
        self._intake = Intake(scorer, of_histories=True)
        self._items, self._is_tested = data.events[data.iid_field], data.events[PART] == TEST
        self._counts = self._items.bincount(minlength=data.item_num)
        self._test_counts = self._items[self._is_tested].bincount(minlength=data.item_num)
        self._with_events = self._counts > 0
        self._with_events[data.added_items] = True
        self._with_events &= torch.tensor([not item.startswith("\0") for item in scorer.items.raw])
        self._unscored_users, self._unscored_items = scorer.unscored_users, scorer.unscored_items
        self.catalogue = self._with_events & ~self._unscored_items

    def candidates(self, as_tested: bool) -> Tensor:
        if not as_tested:
            return self.catalogue
        return self._with_events & ((self._test_counts > 0) | (not self._data.tests_new_items))

    def for_users(self, users: Any, options: RecommendOptions) -> pd.DataFrame:
        ids = self.scorer.users
        if users is None:
            numbers = 1 + torch.tensor([not user.startswith("\0") for user in ids.raw[1:]]).nonzero()[:, 0]
            names = ids.raw[numbers.numpy()]
        else:
            texts, numbers = ids.look_up(users := listed_ids(users))
            if options.unknown == "error" and not numbers.all():
                ids.numbers(users)
            names = np.where(numbers.numpy() > 0, ids.raw[numbers.numpy()], np.array(texts, dtype=object))
        is_unscored = self._unscored_users[numbers] & (not options.as_tested)
        falls_back = is_unscored | ((numbers == 0) & (options.unknown == "popular"))
        parts = list(self._of_known(numbers.masked_fill(is_unscored, 0), names, options))
        if len(owners := falls_back.nonzero().squeeze(1)):
            seen = self._seen(numbers[owners], names[owners.numpy()], options)
            parts += self._popular(owners, seen, options)
        return self._table(names, parts, falls_back, options)

    def _of_known(self, numbers: Tensor, names: np.ndarray, options: RecommendOptions) -> Iterator[Found]:
        data, known = self._data, numbers.nonzero().squeeze(1)
        at_once = min(_USERS_AT_ONCE, max(1, SCORES_AT_ONCE // data.item_num))
        for places in known.split(at_once) if len(known) else ():
            users = numbers[places]
            ends = self._pairs.untested_ends[users] if options.as_tested else data.starts[users + 1]
            rows = self.scorer.rows(users, ends, options.as_tested)
            found = self._best(self.scorer, rows, self._seen(users, names[places.numpy()], options), options)
            yield found._replace(owner=places[found.owner])

    def _seen(self, users: Tensor, names: np.ndarray, options: RecommendOptions) -> tuple[Tensor, Tensor]:
        """Places among `users`, and the item of each."""
        starts = self._data.starts
        row, events = spans(starts[users], starts[users + 1] - starts[users])
        if options.as_tested:
            return row[~self._is_tested[events]], self._items[events[~self._is_tested[events]]]
        other_rows, others = self._passed.of(names)
        return torch.cat([row, other_rows]), torch.cat([self._items[events], others])

    def for_newcomers(self, history: Any, reading: ValueOptions, options: RecommendOptions) -> pd.DataFrame:
        scorer, data = self.scorer, self.scorer.history_data
        if isinstance(history, list | pd.DataFrame) and not len(history):
            history = pd.DataFrame(columns=["item_id", "rating"])
        given = self._intake.history(history, reading)
        is_named = "user_id" in given and len(given) > 0
        owner_of, names = np.zeros(len(given), int), np.array([None], object)
        if is_named:
            owner_of, names = pd.factorize(given.user_id.map(as_text).to_numpy(object))
            self._warn_of_known(names)
        items = scorer.history_items.look_up(given.item_id)[1]
        if options.unknown == "error":
            scorer.history_items.numbers(given.item_id[given.is_positive])
        is_read = given.is_positive.to_numpy() & (items.numpy() > 0)
        is_unknown = torch.from_numpy(np.bincount(owner_of[is_read], minlength=len(names)) == 0)
        if options.unknown == "error" and is_unknown.any():
            whose = f" of {some_of(list(names[is_unknown.numpy()]))}" if is_named else ""
            raise DataError(
                f"The history{whose} has no rows{' that count as events' * bool(len(given))}. Give at least "
                "one item, or set unknown to skip or popular."
            )
        # A history of another domain has none of these items.
        seen = items if scorer.history_items is scorer.items else 0 * items
        is_read &= ~self._unscored_items[seen].numpy()
        has_no_row = torch.from_numpy(np.bincount(owner_of[is_read], minlength=len(names)) == 0)
        given = given.assign(pair=owner_of * 2**32 + items.numpy(), is_timed=given.time.notna())
        given["time"] = self._intake.times_in_baskets(given, owner_of)
        given["kind"] = self._intake.kinds(given) if KIND in data.events else 0
        read = given[is_read].sort_values("time", kind="stable")
        is_read[read.index[said_again(read, data, self._intake.reads_ratings)]] = False
        if data.has_times and given.time.isna().all():
            given["time"] = self._intake.clock.latest_event() + self._intake.steps_apart(given)
        everyones = self._intake.as_interaction(given, 0 * items, items)
        returns = returns_among(given, owner_of, items.numpy(), data)
        times, reviews, found = given.time.to_numpy(), given.review.to_numpy(), []
        with self.twins.borrowed() as twin:
            for owner, own in pd.Series(owner_of).groupby(owner_of).indices.items():
                places = own[is_read[own]]
                places = places[times[places].argsort(kind="stable")]
                if len(places):
                    events = take(everyones, torch.from_numpy(places))
                    if len(theirs := returns[returns["user"] == owner]):
                        events = after_returns(events, theirs.assign(user=0), data)
                    with twin.new_user(events, reviews[places].tolist()) as row:
                        best = self._best(twin, row, (0 * seen[own], seen[own]), options)
                    found.append(best._replace(owner=best.owner + owner))
        falls_back = has_no_row & (~is_unknown | (options.unknown == "popular"))
        if falls_back.any():
            is_theirs = falls_back[owner_of]
            met = (falls_back.cumsum(0) - 1)[owner_of][is_theirs], seen[is_theirs]
            found += self._popular(falls_back.nonzero().squeeze(1), met, options)
        return self._table(names, found, falls_back, options)

    def _warn_of_known(self, names: np.ndarray) -> None:
        ids, numbers = self.scorer.users.look_up(names)
        if known := [ids[place] for place in numbers.nonzero().squeeze(1)]:
            getLogger().warning(
                f"The model knows {some_of(known)}, but a history stands for someone new, so their past is "
                "not read. To add events to a user's past, use update."
            )

    def _best(
        self, scorer: Scorer, rows: Interaction, seen: tuple[Tensor, Tensor], options: RecommendOptions
    ) -> Found:
        relevance = scorer.relevance(rows)
        order = scorer.full_sort(rows) if options.by_rating and scorer.has_lists else relevance
        # The scores of the items that stay are left as they are.
        order = order.contiguous().index_fill_(1, (~options.allowed).nonzero().squeeze(1), -torch.inf)
        if options.exclude_seen:
            order[seen] = -torch.inf
        row, rank, items = best_places(order, options.k)
        scores = order[row, items]
        if scorer.has_lists and not options.by_rating and len(row):
            pairs = take(rows, row)
            pairs[self._data.iid_field] = items
            batches = torch.arange(len(row)).split(_ROWS_AT_ONCE)
            scores = torch.cat([scorer.ratings(take(pairs, some)) for some in batches])
        if scorer.gives_ratings and self._data.scale.click_rate is not None:
            scores = self._data.scale.clip(scores)
        return Found(row, rank, items, scores.double(), relevance[row, items].double())

    def _popular(
        self, owners: Tensor, seen: tuple[Tensor, Tensor], options: RecommendOptions
    ) -> Iterator[Found]:
        """It has no score. Its relevance is a blend's for a guest, or else an item's share of all events."""
        counts = (self._counts - self._test_counts * options.as_tested).double()
        counts = counts / counts.sum() if (of_guests := self.scorer.guest_relevance) is None else of_guests
        longest = options.k + int(seen[0].bincount(minlength=1).max())
        best = best_places(counts.masked_fill(~options.allowed, -torch.inf).unsqueeze(0), longest)[2]
        place_of = torch.full((len(counts),), len(best)).index_put((best,), torch.arange(len(best)))
        for some in torch.arange(len(owners)).split(max(1, SCORES_AT_ONCE // (len(best) + 1))):
            is_left = torch.ones(len(some), len(best) + 1, dtype=torch.bool)
            hidden = (seen[0] >= some[0]) & (seen[0] <= some[-1]) & options.exclude_seen
            is_left[seen[0][hidden] - some[0], place_of[seen[1][hidden]]] = False
            ranks = is_left.cumsum(dim=1)[:, :-1] - 1
            row, place = (is_left[:, :-1] & (ranks < options.k)).nonzero(as_tuple=True)
            shares = counts[best[place]]
            yield Found(owners[some[row]], ranks[row, place], best[place], shares * torch.nan, shares)

    def _table(
        self, names: np.ndarray, parts: list[Found], falls_back: Tensor, options: RecommendOptions
    ) -> pd.DataFrame:
        nothing = Found(*torch.zeros(3, 0, dtype=torch.long), *torch.zeros(2, 0, dtype=torch.double))
        columns = [torch.cat(column) for column in zip(nothing, *parts, strict=True)]
        order = columns[0].argsort(stable=True)
        found = Found(*(column[order] for column in columns))
        table = {
            "user_id": names[found.owner.numpy()],
            "rank": found.rank.numpy() + 1,
            **self.scorer.items.columns(found.item),
            "score": found.score.numpy(),
        }
        # A model of the first format answers exactly as it did.
        if self._data.format_version > 1:
            table["relevance"] = found.relevance.numpy()
        if options.unknown == "popular" or falls_back.any():
            table["fallback"] = falls_back[found.owner].numpy()
        return pd.DataFrame(table)
