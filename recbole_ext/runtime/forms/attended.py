"""Ratings from factors and from attention over the ratings nearest in time."""

from functools import cached_property

import numpy as np

from recbole_ext.common.arrays import under
from recbole_ext.runtime.forms.factors import Factors
from recbole_ext.runtime.forms.formulas import dots, retention, seconds_of
from recbole_ext.runtime.forms.timelines import Neighbours, Timelines, nearest_in
from recbole_ext.runtime.histories import History

# So many stay in a core's cache.
_NUMBERS_AT_ONCE = 2**18


class AttendedFactors(Factors):
    """b_u + b_i + mood_u + (1 - share) p_u . q_i + share h_u . h_i, as of the user's `latest` time.

    h_u attends to the user's items, and h_i to the item's raters. `attended` has each user's [mood, h_u].
    That holds for any item outside of the user's `recent` ones, unless the user `has_many_ties`: more ratings
    at the latest time than are read, so that the item's id chooses among them.
    """

    def known(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        step = self._pairs_at_once
        parts = range(0, max(len(users), 1), step)
        return np.concatenate([self._known(users[at : at + step], items[at : at + step]) for at in parts])

    def fresh(self, user: int, history: History, items: np.ndarray) -> np.ndarray:
        row, step = self.solved(user, history), self._pairs_at_once
        attended = self._attended(row, history, items)
        query = np.array([seconds_of(history, self.facts["tick"]).max() + 1j * user])
        parts = (slice(at, at + step) for at in range(0, max(len(items), 1), step))
        return np.concatenate([self._rated(row, attended[some], query, items[some]) for some in parts])

    def of_all_items(self, users: np.ndarray) -> np.ndarray:
        items = np.arange(self.shared.item_count)
        return self.known(users.repeat(len(items)), np.tile(items, len(users))).reshape(-1, len(items))

    @cached_property
    def _pairs_at_once(self) -> int:
        return max(64, _NUMBERS_AT_ONCE // (self.facts["item_neighbours"] * self.arrays["items"].shape[1]))

    @cached_property
    def _raters(self) -> Timelines:
        return Timelines(**under("raters.", self.arrays))

    @cached_property
    def _attention(self) -> dict[str, dict[str, np.ndarray]]:
        return {side: under(f"{side}.", self.arrays) for side in ("user", "item")}

    def _known(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        arrays = self.arrays
        attended = arrays["attended"][users]
        is_special = arrays["has_many_ties"][users] | (arrays["recent"][users] == items[:, None]).any(axis=1)
        for user in set(users[is_special].tolist()):
            own = is_special & (users == user)
            attended[own] = self._attended(arrays["users"][user], self.shared.log.of(user), items[own])
        return self._rated(arrays["users"][users], attended, arrays["latest"][users] + 1j * users, items)

    def _rated(
        self, users: np.ndarray, attended: np.ndarray, queries: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        facts, rows = self.facts, self.arrays["items"][items]
        near = self._raters.nearest(items, queries, facts["item_neighbours"], facts["past_only"])
        of_items, _ = self._attend("item", rows[:, 1:], self.arrays["users"].take(near.ids, axis=0), near)
        ratings = users[..., 0] + rows[:, 0] + attended[:, 0]
        ratings += facts["share"] * dots(attended[:, 1:], of_items)
        return self.to_scale(ratings + (1 - facts["share"]) * dots(users[..., 1:], rows[:, 1:]))

    def _attended(self, row: np.ndarray, history: History, items: np.ndarray) -> np.ndarray:
        """One user's [mood, h_u] for each of these items."""
        facts, count = self.facts, self.facts["user_neighbours"]
        moments = seconds_of(history, facts["tick"]) + 1j * history.items
        order = moments.argsort(kind="stable")
        moments = moments[order]
        # Many items have the same neighbours, so one of them stands for the others.
        queries = moments[-1].real + 1j * items
        places = moments.searchsorted(queries)
        if len(moments) <= count or moments[-1 - count].real < moments[-1].real:
            places[:] = 0
        is_rated = (items[:, None] == history.items[order[-count:]]).any(axis=1)
        is_rated |= moments.take(moments.searchsorted(queries), mode="clip") == queries
        _, firsts, alike = np.unique(np.where(is_rated, -1 - items, places), True, True)

        near = nearest_in(moments, queries[firsts], count, facts["past_only"])
        rated = self.arrays["items"].take(near.ids, axis=0)
        vectors, weights = self._attend("user", row[None, 1:], rated, near)
        residuals = self.targets(history)[order.take(near.places, mode="clip")] - row[0] - rated[..., 0]
        moods = facts["mood_gain"] * dots(weights, residuals.astype(np.float32))
        return np.column_stack([moods, vectors])[alike]

    def _attend(
        self, side: str, owners: np.ndarray, rows: np.ndarray, near: Neighbours
    ) -> tuple[np.ndarray, np.ndarray]:
        """h and the weights. `rows` are the neighbours' [bias, vector]. The matrices ignore the bias."""
        facts, own = self.facts, self._attention[side]
        kept = retention(near.seconds_away * facts["time_decay"], *facts["curve"])
        fade = 1 - facts["decay_weight"] + facts["decay_weight"] * kept
        hidden = (rows.reshape(-1, rows.shape[2]) @ own["neighbour_half"]).reshape(
            *kept.shape, len(own["w2"])
        )
        hidden *= fade[..., None]
        hidden += (owners @ own["owner_half"] + own["owner_bias"])[:, None]
        logits = (np.maximum(hidden, 0, out=hidden).reshape(-1, len(own["w2"])) @ own["w2"]).reshape(
            kept.shape
        )
        logits = np.where(near.present, logits + own["offset"] + own["sharpness"] * np.log(kept), -np.inf)
        # The empty slot has a logit of 0.
        highest = logits.max(axis=1, keepdims=True, initial=0 if facts["empty_slot"] else -1e30)
        weights = np.exp(logits - highest)
        total = weights.sum(axis=1, keepdims=True)
        weights /= total + np.exp(-highest) if facts["empty_slot"] else np.maximum(total, 1)
        summary = ((weights * fade)[:, None] @ rows)[:, 0]
        vectors = np.tanh(summary @ own["output"] + own["output_bias"])
        return vectors + owners if facts["skip_connection"] else vectors, weights
