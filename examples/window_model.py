"""A next-item model of your own.

recbole-ext compare --models_from=examples/window_model.py --models=FadingMean,SASRec --dataset=ml-100k
"""

import torch

import recbole_ext


class FadingMean(recbole_ext.WindowModel):
    """The mean of the items so far, in which each older one counts for less."""

    defaults = {"hidden_size": 64, "fade": 0.7, "protocol": "next-item"}
    search_space = {"hidden_size": [32, 64], "fade": {"low": 0.3, "high": 0.95}}

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.fade = config["fade"]
        self.item_embedding = torch.nn.Embedding(self.n_items, config["hidden_size"])
        self.output = torch.nn.Linear(config["hidden_size"], config["hidden_size"])
        torch.nn.init.normal_(self.item_embedding.weight, std=0.1)

    def encode(self, items, times):
        positions = torch.arange(items.shape[1], device=items.device)
        age = positions[:, None] - positions
        # A position must not see later ones, which hold its target.
        weights = self.fade ** age.clamp(min=0) * (age >= 0)
        mean = weights / weights.sum(dim=1, keepdim=True) @ self.item_embedding(items)
        return self.output(mean)
