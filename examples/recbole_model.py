"""A model of your own on one of RecBole's base classes.

recbole-ext compare --models_from=examples/recbole_model.py --models=CosineBPR,BPR --dataset=ml-100k
"""

import torch
from torch.nn.functional import normalize, softplus

from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType


class CosineBPR(GeneralRecommender):
    """BPR on the cosine of a user's and an item's vector."""

    input_type = InputType.PAIRWISE
    defaults = {"embedding_size": 64, "sharpness": 8.0, "learning_rate": 0.02}

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.sharpness = config["sharpness"]
        self.users = torch.nn.Embedding(self.n_users, config["embedding_size"])
        self.items = torch.nn.Embedding(self.n_items, config["embedding_size"])

    def score(self, users, items):
        return (normalize(self.users(users)) * normalize(self.items(items))).sum(dim=1)

    def calculate_loss(self, interaction):
        other = self.score(interaction[self.USER_ID], interaction[self.NEG_ITEM_ID])
        return softplus(self.sharpness * (other - self.predict(interaction))).mean()

    def predict(self, interaction):
        return self.score(interaction[self.USER_ID], interaction[self.ITEM_ID])

    def full_sort_predict(self, interaction):
        return normalize(self.users(interaction[self.USER_ID])) @ normalize(self.items.weight).T
