"""The baselines of TAMMF's paper that RecBole lacks."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import fit, held_out_rmse, planted_ratings, predictions, prepare, raw_pairs, write_dataset


def test_item_cf_equals_its_formula(toy):
    run = fit("ItemCF", n_neighbours=8, shrink=0.2)
    train = pd.DataFrame(raw_pairs(run.train.dataset), columns=["user_id", "item_id"]).merge(toy)
    ratings = train.pivot(index="user_id", columns="item_id", values="rating")
    means = (ratings.sum() + train.rating.mean()) / (ratings.count() + 1)
    centred = ratings - means
    unit = centred.fillna(0) / np.sqrt((centred**2).sum())
    expected = []
    for user, item in raw_pairs(run.test.dataset):
        nearest = (unit.T @ unit[item]).drop(item).nlargest(8).clip(lower=0)
        own = centred.loc[user, nearest.index].dropna()
        expected.append(means[item] + own @ nearest[own.index] / (nearest[own.index].sum() + 0.2))
    assert predictions(run.model, run.test).tolist() == pytest.approx(expected, abs=1e-4)


@torch.no_grad()
def test_deep_cf_reads_a_row_and_a_column_without_the_pair_itself(toy):
    write_dataset(pd.concat([toy, toy]))
    run = prepare("DeepCF", layer_sizes=[6, 4], use_gpu=False)
    model, train = run.model, run.train.dataset[:]
    for table in model.inputs:
        table.normal_()
    for rows in (train[:5], run.test.dataset[:5]):
        for user, item, predicted in zip(*model.ids(rows), model.predict(rows), strict=True):
            matrix = torch.zeros(model.n_users, model.n_items)
            matrix[model.ids(train)], matrix[user, item] = 1, 0
            row, column = matrix[user] @ model.inputs[0], matrix[:, item] @ model.inputs[1]
            parts = [model.towers[0](row[:6]) * model.towers[1](column[:6])]
            parts.append(model.matching(torch.cat([row[6:], column[6:]])))
            torch.testing.assert_close(
                predicted, model.mean + model.deviation * model.output(torch.cat(parts))[0]
            )


@pytest.mark.slow
@pytest.mark.parametrize(("model", "settings"), [("ItemCF", {}), ("DeepCF", {"learning_rate": 0.003})])
def test_they_find_taste_that_biases_cannot(model, settings):
    write_dataset(planted_ratings(users=80, items=60, each=35, taste=0.8, bias=0.1))
    assert held_out_rmse(model, **settings) < 0.85 * held_out_rmse("Bias")
