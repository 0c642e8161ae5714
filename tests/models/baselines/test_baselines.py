import numpy as np
import pytest
import torch
from support import fit, held_out_rmse, planted_ratings, predictions, write_dataset


def test_bias_equals_ridge_regression(toy):
    run = fit("Bias", user_shrinkage=3, item_shrinkage=7)
    users, items = run.dataset.user_num, run.dataset.item_num

    def design(part):
        return np.hstack(
            [np.eye(users)[part.inter_feat["user_id"]], np.eye(items)[part.inter_feat["item_id"]]]
        )

    train, ratings = design(run.train.dataset), run.train.dataset.inter_feat["rating"].numpy()
    system = train.T @ train + np.diag([3] * users + [7] * items)
    offsets = np.linalg.solve(system, train.T @ (ratings - ratings.mean()))
    expected = ratings.mean() + design(run.test.dataset) @ offsets
    assert predictions(run.model, run.test).numpy() == pytest.approx(expected, abs=1e-5)


def test_bias_shrinks_only_the_side_that_is_noise():
    rows = planted_ratings(users=200, bias=0, noise=0.5)
    write_dataset(rows.assign(rating=rows.rating + rows.user_id.str[1:].astype(int) % 4))
    run = fit("Bias", epochs=300)
    user_shrinkage, item_shrinkage = run.model.shrinkage.tolist()
    assert user_shrinkage < 2
    assert item_shrinkage > 20
    assert len(run.trainer.train_loss_dict) == 1


@pytest.mark.parametrize("model", ["PMF", "BiasedMF"])
def test_factorisation_equals_its_equation(toy, model):
    run = fit(model, epochs=2, use_gpu=False)
    ratings, rows = run.train.dataset.inter_feat["rating"], run.test.dataset.inter_feat
    user, item = run.model.user_factors.own[rows["user_id"]], run.model.item_factors.own[rows["item_id"]]
    score = (user[:, 1:] * item[:, 1:]).sum(dim=1) + (user[:, 0] + item[:, 0] if model == "BiasedMF" else 0)
    expected = ratings.mean() + ratings.std(correction=0) * score
    torch.testing.assert_close(predictions(run.model, run.test), expected.detach())


@pytest.mark.parametrize("model", ["PMF", "BiasedMF", "TAMMF"])
@pytest.mark.slow
def test_factorisation_finds_planted_tastes(model):
    write_dataset(planted_ratings(users=80, items=50, each=30, taste=0.7, bias=0))
    assert held_out_rmse(model, epochs=20) < 0.6 * held_out_rmse("Bias")


@pytest.mark.slow
def test_the_learnt_prior_keeps_noise_from_being_fitted():
    write_dataset(planted_ratings(users=80, items=50, each=30, noise=0.8))
    last_epoch = {"epochs": 30, "eval_step": 0}
    with_prior = held_out_rmse("BiasedMF", **last_epoch)
    assert with_prior < 0.9 * held_out_rmse("BiasedMF", prior_weight=0, **last_epoch)
    assert with_prior < 1.05 * held_out_rmse("Bias")
