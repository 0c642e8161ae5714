"""Serving the cross-domain models. A newcomer's history is one of the source domain."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from recbole_ext.data.ids import Ids
from recbole_ext.layers.rating_graph import USER
from recbole_ext.models.list_serving import ListScorer, largest
from recbole_ext.models.serving import Scorer, Weights

from recbole.data.interaction import Interaction

if TYPE_CHECKING:
    from recbole_ext.models.nmacdr.model import NMACDR


class CrossDomainScorer(Scorer):
    def prepare(self) -> None:
        source = self.dataset.source
        assert source is not None
        # Its times only order a history.
        source.seconds_per_tick = 1e-9
        raw, remedy = source.field2id_token[source.iid_field], "A history must be one of the source domain."
        self.history_data, self.history_items = source, Ids(raw, "source item", remedy, source.titles)

    @property
    def takes_new_users(self) -> bool:
        """Only a read-out for lists can do without the user's source ratings."""
        return self.has_lists


class NMACDRScorer(CrossDomainScorer, ListScorer):
    model: "NMACDR"

    def reasons(self, user: int, item: int) -> dict[str, pd.DataFrame]:
        lists = self.model.lists
        columns = self.users.columns(torch.from_numpy(lists.arrays["shared"]), "user_id")
        neighbours = pd.DataFrame(columns | lists.reasons(self.model.source_sets[[user]], user, item))
        tables = {"neighbours who put it in the list": largest(neighbours)}
        if len(own := self.history_of(user).items):
            tables["past items that put it in the list"] = largest(
                pd.DataFrame(
                    self.items.columns(torch.from_numpy(own := np.unique(own)))
                    | {"adds": lists.own_reasons(own, item)}
                )
            )
        return tables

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
