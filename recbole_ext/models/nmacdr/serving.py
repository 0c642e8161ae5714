"""Serving the cross-domain models. A newcomer's history is one of the source domain."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recbole_ext.layers.rating_graph import USER
from recbole_ext.models.serving import Scorer, Weights

from recbole.data.interaction import Interaction

if TYPE_CHECKING:
    from recbole_ext.models.nmacdr.model import NMACDR


class CrossDomainScorer(Scorer):
    def prepare(self) -> None:
        self.read_histories_of_the_source()

    @property
    def takes_new_users(self) -> bool:
        """A new user has no source ratings."""
        return False


class NMACDRScorer(CrossDomainScorer):
    model: "NMACDR"

    def weights(self, row: Interaction) -> Weights:
        model, user = self.model, row[self.model.USER_ID]
        present = model.histories[user] > 0
        is_own = model.is_own[user][present].numpy()
        ratings = model.source_mean + model.source_deviation * model.own_ratings[user][present].double()
        table = {
            **self.history_items.columns(model.histories[user][present]),
            "origin": np.where(is_own, "own", "borrowed"),
            "rating": np.where(is_own, ratings.round(decimals=4), np.nan),
            "weight": model.encoder.weights(model.embed(user), present)[present],
        }
        notes = [
            "These items shape the user's bridge, whatever the candidate. Borrowed ones are the neighbours'."
        ]
        if model.target_rows.counts(USER)[user]:
            notes.append(
                "This user has training ratings in the target domain, so the score uses those and no bridge."
            )
        elif not model.meta[-1].weight.any():
            notes.append(
                "Validation chose the bridge that all users share, so these weights do not move the score."
            )
        items = pd.DataFrame(table).sort_values("weight", ascending=False, ignore_index=True)
        return Weights({"source items": items}, notes)
