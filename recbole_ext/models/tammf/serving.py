"""Serving and explaining TAMMF."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch

from recbole_ext.common.time_units import DAY
from recbole_ext.layers.picks import Pasts
from recbole_ext.layers.rating_graph import USER
from recbole_ext.models.head_serving import HeadScorer
from recbole_ext.models.serving import Scorer, Weights, outputs_of
from recbole_ext.models.tammf.time_attention import retention

from recbole.data.interaction import Interaction

if TYPE_CHECKING:
    from recbole_ext.models.tammf.model import TAMMF


class TAMMFScorer(Scorer):
    model: "TAMMF"

    def prepare(self) -> None:
        # `later_history` stays what the test rows had.
        self.model.history = self.model.timelines(self.dataset.events)

    @contextmanager
    def new_user(self, events: Interaction, reviews: list[str]) -> Iterator[Interaction]:
        history = self.model.history
        everyones, history[USER] = history[USER], self.model.timelines(events)[USER]
        try:
            with super().new_user(events, reviews) as row:
                yield row
        finally:
            history[USER] = everyones

    def weights(self, row: Interaction) -> Weights:
        model, settings = self.model, self.model.settings
        if settings.tasks == "factorisation":
            return super().weights(row)
        with outputs_of(*model.attention) as outputs:
            model.predict_ratings(row)
        tables = {}
        sides = ("the user's ratings", self.items, "item_id"), ("the item's ratings", self.users, "user_id")
        neighbours = model.neighbours(row)
        for (name, ids, column), near, (_, weights) in zip(sides, neighbours, outputs, strict=True):
            seconds = near.seconds_away[near.present]
            kept = retention(seconds * settings.time_decay, settings.curve_k, settings.curve_c)
            ratings = model.mean + model.deviation * near.ratings[near.present].double()
            table = {
                **ids.columns(near.ids[near.present], column),
                "rating": ratings.round(decimals=4),
                "days_before": 0 - seconds.double() / DAY,
                "retention": kept,
                "weight": weights[near.present],
            }
            tables[name] = pd.DataFrame(table).sort_values("weight", ascending=False, ignore_index=True)
        notes = [
            "These ratings are nearest in time to the pair's test row, or else to the user's latest. "
            "Negative days are after it. Retention is a rating's place on the forgetting curve."
            if model.TIME
            else "The data have no times, so nothing is forgotten."
        ]
        notes += ["The weights may sum to less than 1: the rest goes to nothing."] * settings.empty_slot
        draw = partial(_draw_curve, tables, settings.curve_k, settings.curve_c)
        return Weights(tables, notes, draw if settings.time_decay and model.TIME else None)


class TimeHeadScorer(HeadScorer):
    def past_items(self, pasts: Pasts, item: int) -> pd.DataFrame:
        table, head = super().past_items(pasts, item), self.model.head
        if head.fades:
            place = table.columns.get_loc("weight")
            table.insert(place, "retention", head.retention(pasts).numpy())
            table.insert(place, "days_before", ((pasts.seconds[-1:] - pasts.seconds) / DAY).numpy())
        return table


def _draw_curve(tables: dict[str, pd.DataFrame], k: float, c: float, axes: Any) -> None:
    minutes = torch.logspace(0, 7, 200)
    axes.plot(minutes, retention((minutes - 1) * 60, k, c), color="grey")
    for (name, table), marker in zip(tables.items(), "os", strict=False):
        places = 1 + table["days_before"].abs() * 1440, table["retention"]
        axes.scatter(*places, 15 + 900 * table["weight"], marker=marker, alpha=0.55, label=name)
    axes.set_xlabel("Time from the prediction. Larger marks have more weight.")
    axes.set(xscale="log", ylabel="Retention", ylim=(0, 1.15))
    axes.set_xticks([1, 60, 1440, 43_200, 525_600], ["at once", "an hour", "a day", "a month", "a year"])
    axes.minorticks_off()
    for handle in axes.legend(frameon=False).legend_handles:
        handle.set_sizes([30])
