"""Lists that are shorter than k, and users who have every item."""

import numpy as np
import pandas as pd
import pytest
from support import PRESPLIT, fit, histories, made_up_items, prepare, write_dataset, write_parts

from recbole_ext import DataError

OF_LISTS = ["ItemCoverage", "GiniIndex", "ShannonEntropy", "AveragePopularity", "TailPercentage", "GAUC"]


def scores(model="Pop", **settings):
    run = fit(model, epochs=1, **settings)
    return run.trainer.evaluate(run.test)


def scores_of_lists(**settings):
    return scores(metrics=["NDCG", *OF_LISTS], valid_metric="NDCG@10", **settings)


@pytest.mark.parametrize("protocol", ["next-item", "top-n"])
def test_lists_of_every_item_cover_all_and_are_even(protocol):
    write_dataset(histories([np.roll(range(8), user)[:5] for user in range(8)]))
    write_dataset(made_up_items(), suffix="item")
    found = scores_of_lists(protocol=protocol, exclude_seen=False, load_col={"item": ["item_id"]})
    assert (found["itemcoverage@10"], found["giniindex@10"]) == (1, 0)
    assert found["shannonentropy@10"] == pytest.approx(np.log(8) / 8, abs=1e-4)


def test_a_short_list_counts_only_its_own_items():
    # The counts are 3, 2, 1 and 0, so the lists are [3], [2, 3] and [1, 2, 3].
    train = histories([[0, 1, 2], [0, 1], [0]])
    write_parts(train, train[:1], histories([[3], [2], [2]]))
    found = scores_of_lists(protocol="top-n", **PRESPLIT)
    shares = np.array([1, 2, 3]) / 6
    expected = {
        "itemcoverage@10": 3 / 4,
        "giniindex@10": np.abs(np.subtract.outer([0, *shares], [0, *shares])).sum() / 8,
        "shannonentropy@10": -(shares * np.log(shares)).sum() / 3,
        "averagepopularity@10": np.mean([0, 1 / 2, 1]),
        "tailpercentage@10": np.mean([1, 1, 2 / 3]),
        "gauc": np.mean([1, 1 / 2]),
    }
    assert {metric: found[metric] for metric in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("eval_batch_size", [1, 100])
def test_gauc_counts_a_target_that_is_no_candidate_as_last(eval_batch_size):
    # The first target is a repeat. The second is above one of the two other candidates.
    write_dataset(histories([[0, 1, 2, 0], [0, 1, 2, 4], [3, 3], [3, 4], [4, 5]]))
    found = scores_of_lists(protocol="next-item", eval_batch_size=eval_batch_size)
    assert found["gauc"] == pytest.approx(np.mean([0, 1 / 2]))


@pytest.fixture
def all_items():
    """The first user has every item, also in the training rows of a split by time."""
    random = np.random.default_rng(0)
    rows = histories([[*range(8)] * 2, *(random.choice(8, 5, replace=False) for _ in range(20))])
    write_dataset(rows)
    return rows


@pytest.mark.parametrize("protocol", ["top-n", "next-item", "by-date"])
@pytest.mark.parametrize("model", ["EASE", "Pop"])
def test_a_model_that_needs_no_negatives_runs_as_if_none_were_drawn(all_items, caplog, model, protocol):
    assert scores(model, protocol=protocol) == scores(model, protocol=protocol, train_neg_sample_args=None)
    assert "every item" not in caplog.text


@pytest.mark.parametrize("model", ["EASE", "Pop", "BPR"])
def test_with_no_protocol_a_full_ranking_needs_no_negatives_either(all_items, model):
    write_dataset(all_items.drop_duplicates(["user_id", "item_id"]))
    # Five places hold all the items that a user has not seen before the test.
    settings = {"topk": [5], "valid_metric": "Hit@5"}
    assert scores(model, **settings)["hit@5"] == 1
    with pytest.raises(DataError, match="has every item, so the mode of eval_args finds no negatives"):
        prepare(model, eval_args={"mode": "uni3"}, **settings)


@pytest.mark.parametrize("model", ["BPR", "MultiDAE", "ITFR"])
def test_other_models_train_too(all_items, model):
    assert 0 < scores(model, protocol="next-item")["ndcg@10"] <= 1


def test_only_a_user_with_no_other_item_gets_own_items_as_negatives(all_items, caplog):
    # Popular negatives never include the item that has no training row.
    write_dataset(pd.concat([all_items, all_items[-1:].assign(item_id="new", timestamp=2e9)]))
    run = prepare("BPR", protocol="next-item", train_neg_sample_args={"distribution": "popularity"})
    (batch,) = run.train
    users = batch["user_id"].tolist()
    own, drawn = ({*zip(users, batch[field].tolist(), strict=True)} for field in ("item_id", "neg_item_id"))
    assert {user for user, _ in own & drawn} == {run.dataset.token2id("user_id", "u0")}
    assert "Users who have every item in their training rows: 1." in caplog.text
