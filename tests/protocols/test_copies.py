"""A copy of a training row is never scored."""

import numpy as np
import pandas as pd
import pytest
from support import PRESPLIT, START, held_out_rmse, planted_ratings, raw_pairs, write_dataset, write_parts

from recbole_ext import Protocol, SettingError
from recbole_ext.config.given import config_for
from recbole_ext.data.datasets.fingerprint import split_fingerprint

from recbole.data import create_dataset

IDS = {"inter": ["user_id", "item_id"]}


class AtRandom(Protocol):
    name = "at-random"

    def split(self, rows, config):
        return np.random.default_rng(config["seed"]).choice(["train", "valid", "test"], len(rows))


AT_RANDOM = [
    {"protocol": "rating"},
    {"protocol": "top-n", "model": "EASE"},
    {"protocol": "cold-item"},
    {"protocol": "cold-user", "source_dataset": "other"},
    {"protocol": AtRandom},
]
BY_TIME = [
    {"protocol": "rating-temporal"},
    {"protocol": "by-date"},
    {"protocol": "next-item", "model": "Pop"},
    {"protocol": "next-item-100", "model": "SASRec"},
]
REPEATS_AT_RANDOM = {"protocol": "top-n", "model": "Pop", "exclude_seen": False}


def name_of(settings):
    return getattr(settings["protocol"], "name", settings["protocol"])


def split(rows=None, **settings):
    if rows is not None:
        write_dataset(rows)
        write_dataset(rows, "other")
    return create_dataset(config_for({"model": "Bias", "dataset": "toy", **settings})).build()


def events(part):
    rows = getattr(part, "split_rows", part.inter_feat)
    return list(zip(*(rows[field].tolist() for field in ("user_id", "item_id", "timestamp")), strict=True))


def messy_log(seed):
    """Few items, times and ratings, so that rows agree in every way that they can."""
    random = np.random.default_rng(seed)
    sizes = {"user_id": 20, "item_id": 12, "rating": 2, "timestamp": 6, "shop": 2}
    rows = pd.DataFrame({field: 1 + random.integers(size, size=300) for field, size in sizes.items()})
    return rows.assign(timestamp=START + 86_400 * rows.timestamp)


def test_a_doubled_file_scores_as_the_plain_one_and_the_user_is_told(toy, caplog):
    plain = held_out_rmse("BiasedMF", epochs=3)
    assert "Left out" not in caplog.text
    write_dataset(pd.concat([toy, toy]))
    assert held_out_rmse("BiasedMF", epochs=3) == plain
    assert caplog.text.count("Left out 600 of the rows of toy, which are copies of another row") == 1


@pytest.mark.parametrize("settings", [*AT_RANDOM, *BY_TIME, REPEATS_AT_RANDOM], ids=name_of)
def test_copies_change_no_split(settings):
    rows = planted_ratings().assign(shop="a")
    plain = split_fingerprint(split(rows, **settings, clean_rows=False))
    forms = [rows, pd.concat([rows, rows.sample(200, random_state=0).assign(shop="b")])]
    if settings in AT_RANDOM:
        forms.append(pd.concat([rows, rows.assign(timestamp=rows.timestamp + 1)]))
    assert [split_fingerprint(split(form, **settings)) for form in forms] == [plain] * len(forms)


def test_copies_are_found_without_times_or_ratings_and_before_rows_are_counted():
    rows, settings = planted_ratings()[IDS["inter"]], {"model": "EASE", "protocol": "top-n"}
    for more in ({"exclude_seen": False}, {"item_inter_num_interval": "[20,inf)"}):
        plain, doubled = (split(form, **settings, **more) for form in (rows, pd.concat([rows, rows])))
        assert split_fingerprint(doubled) == split_fingerprint(plain)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("settings", AT_RANDOM, ids=name_of)
def test_at_random_no_training_pair_is_scored_and_none_is_lost_whatever_the_model_loads(settings, seed):
    rows = messy_log(seed)
    parts = split(rows, **settings, seed=seed)
    train, valid, test = (set(raw_pairs(part)) for part in parts)
    assert not train & (valid | test)
    assert len(train | valid | test) == len(rows.drop_duplicates(IDS["inter"]))
    other = split(
        **settings | {"model": "FM", "load_col": {"inter": [*IDS["inter"], "rating"]}, "seed": seed}
    )
    assert "timestamp" not in other[0].inter_feat
    assert split_fingerprint(other) == split_fingerprint(parts)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("settings", [*BY_TIME, REPEATS_AT_RANDOM], ids=name_of)
def test_each_repeat_at_another_time_stays_once_whatever_the_model_loads(settings, seed):
    rows = messy_log(seed)
    if "next-item" not in settings["protocol"]:
        rows["rating"] = rows.item_id % 5
    parts = split(rows, **settings, seed=seed)
    kept = [event for part in parts for event in events(part)]
    assert len(kept) == len(set(kept)) == len(rows.drop_duplicates([*IDS["inter"], "timestamp"]))
    for columns in ({"inter": []}, {"inter": "*"}):
        other = split(**settings | {"model": "BPR", "load_col": columns, "seed": seed})
        assert split_fingerprint(other) == split_fingerprint(parts)


@pytest.mark.parametrize("protocol", ["rating", "top-n", "rating-temporal"])
def test_of_files_that_are_already_split_the_training_file_keeps_a_row(toy, protocol):
    train, valid, test = toy[:500], toy[500:550], toy[550:]
    write_parts(train, valid, test)
    plain = split_fingerprint(split(protocol=protocol, **PRESPLIT))
    write_parts(train, pd.concat([train[:9], valid]), pd.concat([test, train[5:20], test]))
    assert split_fingerprint(split(protocol=protocol, **PRESPLIT)) == plain


def test_a_test_row_may_copy_a_validation_row_unless_that_is_its_history(toy):
    write_parts(toy[:500], toy[500:550], toy[500:])
    assert list(map(len, split(protocol="rating", **PRESPLIT))) == [500, 50, 100]
    assert list(map(len, split(protocol="rating-temporal", **PRESPLIT))) == [500, 50, 50]


def test_the_user_is_told_how_to_keep_repeats(toy, caplog):
    split(pd.concat([toy, toy[:9].assign(timestamp=START)]), model="Pop", protocol="top-n")
    assert "Left out 9 of the rows" in caplog.text
    assert "To keep such repeats, split by time or set exclude_seen=False." in caplog.text


def test_a_view_does_not_take_the_place_of_the_purchase_that_a_filter_wants(toy):
    rows = pd.concat([toy.assign(event="view"), toy.assign(event="buy")])
    parts = split(rows, load_col={"inter": ["event"]}, val_interval={"event": ["buy"]})
    assert sum(map(len, parts)) == len(toy)


def test_the_last_of_several_ratings_stays_last(toy):
    again = pd.DataFrame({"user_id": "ann", "item_id": "i1", "rating": [5, 1, 5]})
    write_dataset(pd.concat([toy.drop(columns="timestamp"), again]))
    rows = create_dataset(config_for({"model": "Bias", "dataset": "toy"})).inter_feat
    assert rows.rating.tolist()[len(toy) :] == [1, 5]


@pytest.mark.parametrize("settings", [{"model": "BPR"}, {"model": "SASRec", "all_positions": True}])
def test_with_no_protocol_every_row_stays(toy, settings):
    write_dataset(pd.concat([toy, toy]).assign(click=0))
    assert len(create_dataset(config_for({"dataset": "toy", **settings}))) == 2 * len(toy)
    with pytest.raises(SettingError, match="clean_rows needs a protocol"):
        config_for({"dataset": "toy", "clean_rows": True, **settings})
