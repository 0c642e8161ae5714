"""The best items for known users, for newcomers and for the unknown."""

from collections.abc import Iterator
from functools import cached_property
from logging import getLogger
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.data.datasets.stored import PART, TEST
from recbole_ext.data.ids import listed_ids, some_of
from recbole_ext.data.rows import take
from recbole_ext.errors import DataError
from recbole_ext.inference.inputs import ORDER, columns_of, history_of
from recbole_ext.inference.pairs import Pairs
from recbole_ext.inference.top import best_places
from recbole_ext.inference.twins import Twins
from recbole_ext.models.rating_model import RatingBase
from recbole_ext.models.serving import Scorer
from recbole_ext.ragged import spans
from recbole_ext.sources.values import as_text

from recbole.data.interaction import Interaction

SCORES_AT_ONCE, _USERS_AT_ONCE, _ROWS_AT_ONCE = 2**22, 1024, 4096


class Wish(NamedTuple):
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


class Lister:
    def __init__(self, scorer: Scorer, pairs: Pairs, twins: Twins) -> None:
        self._scorer, self._pairs, self._twins = scorer, pairs, twins
        self._data = data = scorer.dataset
        self._items, self._is_tested = data.events[data.iid_field], data.events[PART] == TEST
        self._counts = self._items.bincount(minlength=data.item_num)
        self._test_counts = self._items[self._is_tested].bincount(minlength=data.item_num)
        self.catalogue = self._counts > 0
        self.catalogue[data.added_items] = True

    def candidates(self, as_tested: bool) -> Tensor:
        is_new_only = as_tested and self._data.tests_new_items
        return self._test_counts > 0 if is_new_only else self.catalogue

    def for_users(self, users: Any, wish: Wish) -> pd.DataFrame:
        ids = self._scorer.users
        if users is None:
            names, numbers = ids.raw[1:], torch.arange(1, self._data.user_num)
        else:
            texts, numbers = ids.look_up(users := listed_ids(users))
            if wish.unknown == "error" and not numbers.all():
                ids.numbers(users)
            names = np.where(numbers.numpy() > 0, ids.raw[numbers.numpy()], np.array(texts, dtype=object))
        return self._table(names, list(self._of_known(numbers, wish)), numbers == 0, wish)

    def _of_known(self, numbers: Tensor, wish: Wish) -> Iterator[Found]:
        data, known = self._data, numbers.nonzero().squeeze(1)
        at_once = min(_USERS_AT_ONCE, max(1, SCORES_AT_ONCE // data.item_num))
        for places in known.split(at_once) if len(known) else ():
            users = numbers[places]
            ends = self._pairs.untested_ends[users] if wish.as_tested else data.starts[users + 1]
            row, events = spans(data.starts[users], data.starts[users + 1] - data.starts[users])
            if wish.as_tested:
                row, events = (each[~self._is_tested[events]] for each in (row, events))
            rows = self._scorer.rows(users, ends, wish.as_tested)
            found = self._best(self._scorer, rows, (row, self._items[events]), wish)
            yield found._replace(owner=places[found.owner])

    def for_newcomers(self, history: pd.DataFrame, wish: Wish) -> pd.DataFrame:
        scorer, data = self._scorer, self._scorer.history_data
        reads_ratings = isinstance(scorer.model, RatingBase) and self._data.has_ratings
        columns = columns_of(history, data, ["item_id", *["rating"] * reads_ratings])
        if history.empty:
            raise DataError("The history has no rows. Give at least one item.")
        owners = columns["user_id"].map(as_text) if "user_id" in columns else pd.Series("", history.index)
        if "user_id" in columns and (owners == "").any():
            raise DataError(
                f"In row {(owners == '').idxmax()} of the history, the user is blank. Fill it in."
            )
        owner_of, names = pd.factorize(owners.to_numpy(object))
        if "user_id" in columns:
            self._warn_of_known(names)
        if wish.unknown != "error":
            is_known = scorer.history_items.look_up(columns["item_id"])[1].numpy() > 0
            owner_of, columns = owner_of[is_known], {name: each[is_known] for name, each in columns.items()}
        everyones, written = history_of(columns, scorer.history_items, data, reads_ratings)
        found = []
        with self._twins.borrowed() as twin:
            for owner, places in pd.Series(owner_of).groupby(owner_of).indices.items():
                places = places[everyones[ORDER][places].argsort(stable=True).numpy()]
                events, texts = take(everyones, torch.from_numpy(places)), [written[at] for at in places]
                # A history of another domain has none of these items.
                items = events[data.iid_field][: None if scorer.history_items is scorer.items else 0]
                with twin.new_user(events, texts) as row:
                    best = self._best(twin, row, (0 * items, items), wish, events)
                found.append(best._replace(owner=best.owner + owner))
        is_unknown = torch.from_numpy(np.bincount(owner_of, minlength=len(names)) == 0)
        return self._table(np.array([name or None for name in names], object), found, is_unknown, wish)

    def _warn_of_known(self, names: np.ndarray) -> None:
        ids, numbers = self._scorer.users.look_up(names)
        if known := [ids[place] for place in numbers.nonzero().squeeze(1)]:
            getLogger().warning(
                f"The model knows {some_of(known)}, but a history stands for someone new, so their past is "
                "not read. To add events to a user's past, use update."
            )

    def _best(
        self,
        scorer: Scorer,
        rows: Interaction,
        seen: tuple[Tensor, Tensor],
        wish: Wish,
        history: Interaction | None = None,
    ) -> Found:
        relevance = scorer.relevance(rows, wish.as_tested, history)
        order = scorer.full_sort(rows) if wish.by_rating and scorer.has_lists else relevance
        # The scores of the items that stay are left as they are.
        order = order.contiguous().index_fill_(1, (~wish.allowed).nonzero().squeeze(1), -torch.inf)
        if wish.exclude_seen:
            order[seen] = -torch.inf
        row, rank, items = best_places(order, wish.k)
        scores = order[row, items]
        if scorer.has_lists and self._data.has_ratings and not wish.by_rating and len(row):
            pairs = take(rows, row)
            pairs[self._data.iid_field] = items
            scores = torch.cat(
                [scorer.ratings(take(pairs, some)) for some in torch.arange(len(row)).split(_ROWS_AT_ONCE)]
            )
        return Found(row, rank, items, scores.double(), relevance[row, items].double())

    def _popular(self, owners: Tensor, wish: Wish) -> Found:
        """The same list for each. Its relevance is an item's share of all events, and it has no score."""
        counts = (self._counts - self._test_counts * wish.as_tested).double()
        _, rank, items = best_places(counts.masked_fill(~wish.allowed, -torch.inf).unsqueeze(0), wish.k)
        rank, items = rank.repeat(len(owners)), items.repeat(len(owners))
        shares = counts[items] / counts.sum()
        owner = owners.repeat_interleave(len(rank) // max(len(owners), 1))
        return Found(owner, rank, items, torch.full_like(shares, torch.nan), shares)

    @cached_property
    def _nothing(self) -> Found:
        return Found(*torch.zeros(3, 0, dtype=torch.long), *torch.zeros(2, 0, dtype=torch.double))

    def _table(self, names: np.ndarray, parts: list[Found], is_unknown: Tensor, wish: Wish) -> pd.DataFrame:
        if wish.unknown == "popular" and is_unknown.any():
            parts = [*parts, self._popular(is_unknown.nonzero().squeeze(1), wish)]
        columns = [torch.cat(column) for column in zip(self._nothing, *parts, strict=True)]
        order = columns[0].argsort(stable=True)
        found = Found(*(column[order] for column in columns))
        table = {
            "user_id": names[found.owner.numpy()],
            "rank": found.rank.numpy() + 1,
            **self._scorer.items.columns(found.item),
            "score": found.score.numpy(),
        }
        # A model of the first format answers exactly as it did.
        if self._data.format_version > 1:
            table["relevance"] = found.relevance.numpy()
        if wish.unknown == "popular":
            table["fallback"] = is_unknown[found.owner].numpy()
        return pd.DataFrame(table)
