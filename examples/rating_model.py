"""A rating model of your own.

recbole-ext compare --models_from=examples/rating_model.py --models=PlainMF,BiasedMF --dataset=ml-100k
"""

import torch

import recbole_ext


class PlainMF(recbole_ext.RatingModel):
    """The mean rating, plus a bias for each side and the product of two vectors."""

    defaults = {"embedding_size": 16, "weight_decay": 0.0002}
    search_space = {"embedding_size": [8, 16, 32], "weight_decay": {"low": 1e-5, "high": 1e-3, "log": True}}

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.mean = dataset.inter_feat[self.RATING].mean().item()
        # Column 0 holds the bias.
        self.users = torch.nn.Embedding(self.n_users, 1 + config["embedding_size"])
        self.items = torch.nn.Embedding(self.n_items, 1 + config["embedding_size"])
        for table in (self.users, self.items):
            torch.nn.init.normal_(table.weight, std=0.01)

    def predict(self, interaction):
        user, item = self.users(interaction[self.USER_ID]), self.items(interaction[self.ITEM_ID])
        return self.mean + user[:, 0] + item[:, 0] + (user[:, 1:] * item[:, 1:]).sum(dim=1)

    def calculate_loss(self, interaction):
        return torch.nn.functional.mse_loss(self.predict(interaction), interaction[self.RATING])
