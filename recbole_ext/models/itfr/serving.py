"""Explaining ITFR."""

from typing import TYPE_CHECKING, Any

import pandas as pd
import torch
from torch import Tensor

from recbole_ext.models.serving import Weights, WindowScorer, outputs_of
from recbole_ext.time_units import DAY

from recbole.data.interaction import Interaction

if TYPE_CHECKING:
    from recbole_ext.models.itfr.model import ITFR


class ITFRScorer(WindowScorer):
    model: "ITFR"

    def weights(self, row: Interaction) -> Weights:
        model, length = self.model, int(row[self.model.ITEM_SEQ_LEN])
        items, times = (row[field][0, :length] for field in (model.ITEM_SEQ, model.TIME_SEQ))
        both = {"time_weight": model.time_branch, "attribute_weight": model.attribute_branch}
        branches: dict[str, Any] = {name: branch for name, branch in both.items() if branch is not None}
        with outputs_of(*(branch.blocks[-1].attention.softmax for branch in branches.values())) as outputs:
            state = model.last_states(row)[0]
        past = {
            **self.items.columns(items),
            "days_before": (times[-1:] - times) * model.seconds_per_tick / DAY,
            **{
                name: weights[0, :, -1, :length].mean(dim=0)
                for name, weights in zip(branches, outputs, strict=True)
            },
        }
        tables = {"past items": pd.DataFrame(past)[::-1].reset_index(drop=True)}
        notes = [
            "The weights are those of the latest item in each branch's last block, whatever the candidate."
        ]
        if (attention := model.attribute_attention) is not None:
            items, names = items.flip(0), model.attribute_names
            alphas = attention.weights(items, model.item_embedding(items), attention.vectors(items))
            shares = {f"{name} weight": alpha for name, alpha in zip(names, alphas.T, strict=True)}
            tables["attributes of the past items"] = pd.DataFrame(self.items.columns(items) | shares)
            if model.settings.attribute_scores:
                tables["parts of the score"] = self._parts_of_score(row[model.ITEM_ID], state)
        return Weights(tables, notes)

    def _parts_of_score(self, item: Tensor, state: Tensor) -> pd.DataFrame:
        model = self.model
        assert model.attribute_attention is not None
        vectors = torch.cat([model.item_embedding(item), model.attribute_attention.vectors(item)[0]])
        values = {each.name: " ".join(map(str, each.values[int(item)])) for each in model.attributes}
        labels = ["", *(values[name.partition(":")[0]] for name in model.attribute_names)]
        return pd.DataFrame(
            {"part": ["the item", *model.attribute_names], "value": labels, "score": vectors @ state}
        )
