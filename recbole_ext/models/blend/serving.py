"""Serving and explaining a model that has a blend."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from recbole_ext.common.errors import SettingError
from recbole_ext.data.datasets.history import EVENT
from recbole_ext.models.base import OF_SIGNALS
from recbole_ext.models.blend.added import blended_scores
from recbole_ext.models.blend.histories import OWNER, HistoryReader
from recbole_ext.models.blend.stored import MIX
from recbole_ext.models.serving import NEW_USER, PARTS, Cells, Scorer, Weights, largest
from recbole_ext.ranking.events import Histories
from recbole_ext.ranking.features import tf_idf

from recbole.data.interaction import Interaction


class BlendScorer(Scorer):
    """Goes before the model's own scorer."""

    _newcomer: Histories | None = None

    def prepare(self) -> None:
        super().prepare()
        self.mix, self._histories = self.model.added_blend, HistoryReader(self.dataset)

    @property
    def has_lists(self) -> bool:
        return self.gives_ratings and not self._histories.is_sequential

    @property
    def ranks_by_vectors(self) -> bool:
        return self.mix.weights["model"] > 0 and not self.has_lists and super().ranks_by_vectors

    @property
    def takes_new_users(self) -> bool:
        """Neighbours in a source domain need no rating there."""
        has_neighbours = self.dataset.source is not None and self._is_rating_model
        return super().takes_new_users or has_neighbours or not self._needs_the_model

    @property
    def _needs_the_model(self) -> bool:
        return self.has_lists or self.mix.weights["model"] > 0

    def rows(self, users: Tensor, ends: Tensor, as_tested: bool) -> Interaction:
        rows, data = super().rows(users, ends, as_tested), self.dataset
        rows[OWNER] = users
        if data.tests_next_item or self._histories.is_sequential:
            rows[EVENT] = ends
        elif not as_tested:
            # These events need not be in the order of time, so no history ends among them.
            rows[EVENT] = data.starts[users + 1]
        return rows

    @contextmanager
    def new_user(self, events: Interaction, reviews: list[str]) -> Iterator[Interaction]:
        reader, owners = self._histories, torch.zeros(len(events), dtype=torch.long)
        if self.history_data is self.dataset:
            self._newcomer = reader.of_users(np.array([NEW_USER]), reader.events(events, owners))
        else:
            items = events[self.history_data.iid_field].bincount(minlength=self.history_data.item_num)
            nothing = reader.of_users(np.array([NEW_USER]), reader.trained.take(slice(0)))
            self._newcomer = nothing._replace(source=sparse.csr_array(items[None].sign().float().numpy()))
        nobody = Interaction({self.dataset.uid_field: owners[:1]})
        try:
            with super().new_user(events, reviews) if self._needs_the_model else nullcontext(nobody) as row:
                yield row
        finally:
            self._newcomer = None

    def relevance(self, rows: Interaction) -> Tensor:
        new, mix = self._newcomer, self.mix
        of_signals = self._histories.scores(mix, rows) if new is None else mix.of_signals(new)
        own = super().relevance
        return blended_scores(mix, rows, of_signals, lambda asked: self.as_trained(own(asked)))

    @property
    def way_of_reading(self) -> dict[str, Any]:
        """How the runtime is to read events for the blend, and whether the model's ratings go from 0 to 1."""
        is_unit = type(self).as_trained is not Scorer.as_trained and self.gives_ratings
        return self._histories.units | {"to_unit": bool(is_unit)}

    @cached_property
    def guest_relevance(self) -> Tensor | None:
        if not self.mix.mixture.answers_guests:
            return None
        nobody = self._histories.of_users(np.array([NEW_USER]), self._histories.trained.take(slice(0)))
        return self.mix.of_signals(nobody)[0].double()

    def predict(self, rows: Interaction) -> Tensor:
        if self.gives_ratings:
            return super().predict(rows)
        of_signals = self._histories.scores(self.mix, rows, rows[self.dataset.iid_field])
        return blended_scores(self.mix, rows, of_signals, super().predict)

    def item_space(self) -> Tensor | sparse.csr_array:
        is_by_links = self.has_lists or not self.mix.weights["model"]
        space = next(iter(self.mix.rankers.values())).item_space() if is_by_links else None
        return super().item_space() if space is None else space

    def with_items(self, cells: Cells, shares: sparse.csr_array) -> tuple[dict[str, Any], dict[str, Tensor]]:
        facts, weights = super().with_items(cells, shares)
        return facts, weights | self.mix.with_items(shares).state_dict(prefix=MIX)

    def weights(self, row: Interaction) -> Weights:
        data, mix, (tables, notes, draw) = self.dataset, self.mix, self._own_weights(row)
        item, name, weights = int(row[data.iid_field]), data.config["model"], mix.weights
        if weights["model"] and not self.gives_ratings:
            tables[PARTS] = self._parts(row, tables.get(PARTS))
        # A list is for after the user's latest event, even where the pair was tested.
        row = self.rows(users := row[OWNER], data.starts[users + 1], False)
        history, relevance = self._histories.distinct(row)[0], float(self.relevance(row)[0, item])
        of_signals = float(mix.of_signals(history)[0, item])
        shared, reasons = self._reasons(history, item)
        note = f"Its relevance for a list is {relevance:.3f}"
        if not mix.mixture.is_fused:
            source = "is from the item's own record" if "signals that put it in the list" in reasons else None
            note += f", of which {shared:.3f} {source or 'is the same for every user'}"
            note += f" and {relevance - of_signals:.3f} is from {name}" if weights["model"] else ""
        note += ". The column `adds` has the largest parts of the rest."
        return Weights(tables | reasons, [*notes, note], draw)

    def _parts(self, row: Interaction, of_network: pd.DataFrame | None) -> pd.DataFrame:
        of_signals = float(self._histories.scores(self.mix, row, row[self.dataset.iid_field]))
        parts = [(self.dataset.config["model"], "", float(self.predict(row)) - of_signals)]
        if of_network is not None:
            parts = [(*about, self.mix.weights["model"] * score) for *about, score in of_network.to_numpy()]
        return pd.DataFrame([*parts, ("Blend", "", of_signals)], columns=["part", "value", "score"])

    def _own_weights(self, row: Interaction) -> Weights:
        """A model may have no attention, or may not have been trained for lack of ratings."""
        if self.mix.mixture.is_fused:
            row[OF_SIGNALS] = self._histories.scores(self.mix, row, row[self.dataset.iid_field])
        with suppress(SettingError):
            if self.dataset.has_ratings:
                return super().weights(row)
        return Weights({}, [])

    def _reasons(self, history: Histories, item: int) -> tuple[float, dict[str, pd.DataFrame]]:
        """The part of the signals' score that all users share, and tables of the rest."""
        tables, past, shared = {}, np.unique(history.events.items), 0.0
        adds = np.zeros(len(past))
        for name, ranker in self.mix.rankers.items():
            weight, (prior, of_items, factor) = self.mix.weights[name], ranker.reasons(history, item)
            shared, adds = shared + weight * prior, adds + weight * of_items
            if parts := ranker.parts(history, item):
                tables["signals that put it in the list"] = self._signals(parts, weight)
            if ranker.neighbours:
                users = self.users.columns(torch.from_numpy(ranker.arrays["shared"]), "user_id")
                neighbours = pd.DataFrame(users | ranker.neighbours.reasons(history, item))
                neighbours["adds"] *= weight * factor
                tables["neighbours who put it in the list"] = largest(neighbours)
        table = self.items.columns(torch.from_numpy(past))
        if self.gives_ratings and not tables:
            latest = pd.Series(history.events.rating_z).groupby(history.events.items).last().to_numpy()
            table["rating"] = self._histories.rating_of(latest)
        if adds.any() or not tables:
            tables["past items that put it in the list"] = largest(pd.DataFrame(table | {"adds": adds}))
        if self._words is not None:
            words, vocabulary = self._words
            shares = words[[item]].toarray()[0] * (adds.clip(min=0) @ words[past])
            common = pd.DataFrame({"word": vocabulary, "share": shares / (shares.sum() or 1)})
            tables["words that it shares with those items"] = largest(common, "share")
        return shared, tables

    def _signals(self, parts: dict[str, float], weight: float) -> pd.DataFrame:
        kinds = ["", *(self.dataset.config["event_kinds"] or ())]
        names = [re.sub(r"kind (\d+)$", lambda found: repr(kinds[int(found[1])]), name) for name in parts]
        table = pd.DataFrame({"signal": names, "adds": weight * np.array(list(parts.values()))})
        return table[table["adds"] != 0].sort_values("adds", ascending=False, ignore_index=True)

    @cached_property
    def _words(self) -> tuple[sparse.csr_array, list[str]] | None:
        counts, vocabulary = self.item_words()
        return (tf_idf([counts]), vocabulary) if vocabulary else None
