"""A user's own split."""

import numpy as np
import pytest
from support import fit, prepare, raw_pairs, run_with_results, write_dataset

from recbole_ext import Protocol, SettingError, compare, load, register_protocol
from recbole_ext.protocols.registry import OWN_PROTOCOLS


def protocol(split, **members):
    members = {"name": "mine", "split": lambda self, rows, config: split(rows), **members}
    return type("Mine", (Protocol,), members)


def by_position(rows):
    return np.array(["train"] * 7 + ["valid", "test", None], dtype=object)[rows.index % 10]


def in_time(rows):
    ordered = rows.sort_values("timestamp", kind="stable")
    return ordered.groupby("user_id").cumcount(ascending=False).map({0: "test", 1: "valid"}).fillna("train")


@pytest.mark.parametrize("model", ["Bias", "FM", "BPR"])
def test_every_model_gets_the_rows_that_split_chose(toy, model):
    register_protocol(protocol(by_position))
    run = prepare(model, protocol="mine")
    for name, part in zip(("train", "valid", "test"), run.parts, strict=True):
        assert raw_pairs(part) == list(
            toy[by_position(toy) == name][["user_id", "item_id"]].itertuples(index=False)
        )


@pytest.mark.parametrize("model", ["TAMMF", "ITFR", "AM_LST"])
def test_a_saved_model_serves_what_was_tested_and_needs_no_protocol(toy, model):
    _, table = run_with_results(model, table="ranks", protocol=protocol(in_time, by_time=True), epochs=1)
    OWN_PROTOCOLS.clear()
    ranks = table.merge(load("out").recommend(k=99, as_tested=True), on=["user_id", "item_id"])
    assert ranks.rank_x.tolist() == ranks.rank_y.tolist()
    assert len(ranks) == 40


def test_rankers_need_no_ratings(toy):
    write_dataset(toy[["user_id", "item_id"]])
    found = compare("BPR", "toy", 1, protocol=protocol(by_position), epochs=1)
    assert (list(found.summary.model), found.failures) == (["Pop", "BPR"], {})


def test_an_edited_split_is_run_again(toy, capsys):
    for split in (by_position, in_time):
        compare("Bias", "toy", 1, protocol=protocol(split))
        assert "Runs to do: 2 of 2." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "mine", "message"),
    [
        ("Bias", protocol(lambda rows: ["train"]), "gave no list of 600 values"),
        ("Bias", protocol(lambda rows: ["Train"] * 600), "gave 'Train'"),
        ("Bias", protocol(by_position, name="rating"), "taken by a built-in protocol"),
        ("Bias", protocol(by_position, name=None), "Mine has no name"),
        ("Bias", type("Mine", (Protocol,), {"name": "mine"}), "Mine has no method split"),
        ("Bias", protocol(by_position, by_time=True), "overlap in time"),
        ("ITFR", protocol(by_position), "needs a split by time"),
    ],
)
def test_a_bad_protocol_is_refused(toy, model, mine, message):
    with pytest.raises(SettingError, match=message):
        fit(model, protocol=mine)
