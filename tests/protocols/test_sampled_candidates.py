"""`uniN` and `popN` under the protocols."""

from collections import Counter

import numpy as np
import pytest
from support import planted_ratings, prepare, raw_pairs, run_with_results, write_dataset

from recbole_ext import SettingError, compare
from recbole_ext.data.loaders.sampling import draw


def candidates(loader):
    """For each user, the items that are ranked, and the targets among them."""
    loader, found = getattr(loader, "rankings", loader), {}
    users, items = (loader.dataset.field2id_token[field] for field in ("user_id", "item_id"))
    for rows, excluded, row, targets in loader:
        for number, user in enumerate(rows["user_id"].tolist()):
            found[users[user]] = (
                set(items[~excluded[number].numpy()]),
                set(items[targets[row == number].numpy()]),
            )
    return found


@pytest.mark.parametrize(
    ("protocol", "mode", "other"),
    [
        ("top-n", "uni3", "BiasedMF"),
        ("rating", "pop3", "BiasedMF"),
        ("rating-temporal", "pop3", "GRU4Rec"),
        ("by-date", "uni3", "BiasedMF"),
        ("next-item", "uni3", "GRU4Rec"),
        ("next-item-100", "pop3", "GRU4Rec"),
    ],
)
def test_each_target_meets_so_many_items_that_its_user_never_has(protocol, mode, other):
    rows = planted_ratings(items=60)
    write_dataset(rows)
    settings = {"protocol": protocol, "metrics": "NDCG", "eval_args": {"mode": mode}}
    found = candidates(prepare("Pop", **settings).test)
    for user, (ranked, targets) in found.items():
        assert ranked & set(rows.item_id[rows.user_id == user]) == targets
        assert len(ranked) == 4 * len(targets)
    assert found == candidates(prepare(other, eval_batch_size=7, **settings).test)
    assert found != candidates(prepare("Pop", seed=1, **settings).test)


def test_each_phase_has_its_own_mode(toy):
    run = prepare("Pop", protocol="top-n", eval_args={"mode": {"valid": "uni2", "test": "full"}})
    assert {len(ranked) for ranked, _ in candidates(run.valid).values()} == {3}
    assert candidates(run.test) == candidates(prepare("Pop", protocol="top-n").test)


def test_uni100_under_next_item_is_next_item_100():
    write_dataset(planted_ratings(items=300))
    summary, ranks = run_with_results("Pop", protocol="next-item", eval_args={"mode": "uni100"})
    assert summary["evaluation"] == "protocol next-item with uni100"
    assert ranks.equals(run_with_results("Pop", protocol="next-item-100")[1])


def test_popularity_is_that_of_the_training_rows():
    write_dataset(planted_ratings(users=20, items=300))
    run = prepare("Pop", protocol="top-n", eval_args={"mode": "pop100"})
    negatives = set().union(*(ranked - targets for ranked, targets in candidates(run.test).values()))
    assert negatives <= {item for _, item in raw_pairs(run.parts[0])}
    random = np.random.default_rng(0)
    counts = Counter(int(draw(random, np.array([0, 1, 3]), 1)[0]) for _ in range(2000))
    assert counts.keys() == {1, 2} and counts[2] == pytest.approx(1500, abs=80)


@pytest.mark.parametrize(
    ("model", "protocol", "mode", "remedy"),
    [
        ("Bias", "rating", "uni100", "add a metric such as NDCG"),
        ("Blend", "cold-item", "pop100", "Use a mode such as uni100"),
        ("Pop", "next-item-100", "full", "use --protocol=next-item"),
        ("Pop", "next-item", "labeled", "must be full, or uniN or popN"),
        ("Pop", "top-n", "uni", "must be full, or uniN or popN"),
    ],
)
def test_a_mode_that_cannot_be_obeyed_is_refused(model, protocol, mode, remedy):
    with pytest.raises(SettingError, match=remedy):
        prepare(model, protocol=protocol, eval_args={"mode": mode})


def test_compare_leaves_out_a_model_with_other_candidates(toy):
    found = compare(
        {"Full": "EASE", "Sampled": "EASE:eval_args={'mode': 'uni2'}"}, "toy", 1, protocol="top-n"
    )
    assert "other candidates" in found.failures["Sampled"]
