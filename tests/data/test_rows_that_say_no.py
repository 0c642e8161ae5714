"""Returns, impressions with no click and codes for "not rated", in atomic files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import support
from support import PRESPLIT, raw_pairs, with_reviews, write_dataset, write_parts

from recbole_ext import DataError
from recbole_ext.config.given import config_for
from recbole_ext.data import converted
from recbole_ext.data.datasets.fingerprint import split_fingerprint
from recbole_ext.data.datasets.rows import ROW_NUMBER

from recbole.data import create_dataset

SAYS_NO = np.arange(600) % 3 == 0


@pytest.fixture(autouse=True)
def numeric_fields(monkeypatch):
    monkeypatch.setattr(support, "TYPES", support.TYPES | dict.fromkeys(["label", "quantity", "y"], "float"))


@pytest.fixture
def clicks(toy):
    return toy.drop(columns="rating")


def split(rows=None, model="Pop", protocol="top-n", **settings):
    if rows is not None:
        write_dataset(rows)
    return create_dataset(
        config_for({"model": model, "dataset": "toy", "protocol": protocol, **settings})
    ).build()


def count(*arguments, **settings):
    return sum(len(getattr(part, "split_rows", part)) for part in split(*arguments, **settings))


@pytest.mark.parametrize(
    ("field", "no", "yes", "protocol"),
    [
        ("label", 0, 1, "top-n"),
        ("click", "false", "true", "next-item"),
        ("quantity", -2, 3, "by-date"),
        ("event", "return", "purchase", "next-item-100"),
        ("y", 0, 1, "top-n"),
    ],
)
def test_a_row_that_says_no_is_in_no_part_whatever_is_loaded(clicks, caplog, field, no, yes, protocol):
    settings = {"protocol": protocol} | ({"LABEL_FIELD": "y"} if field == "y" else {})
    expected = split_fingerprint(split(clicks[~SAYS_NO], **settings))
    write_dataset(clicks.assign(**{field: np.where(SAYS_NO, no, yes)}))
    assert split_fingerprint(split(**settings)) == expected
    assert split_fingerprint(split(model="BPR", load_col={"inter": "*"}, **settings)) == expected
    assert "Left out 200 of the rows of toy, which say no" in caplog.text
    assert f"(200 by {field})" in caplog.text
    assert count(**settings, clean_rows=False) == 600


def test_files_that_are_already_split_keep_their_parts(clicks):
    rows = clicks.assign(label=1 - SAYS_NO)
    parts = rows[:480], rows[480:540], rows[540:]
    write_parts(*parts)
    expected = [list(part.query("label == 1")[["user_id", "item_id"]].itertuples(False)) for part in parts]
    assert list(map(raw_pairs, split(**PRESPLIT))) == expected
    write_dataset(rows[480:], suffix="valid.inter")
    assert list(map(len, split(benchmark_filename=["train", "valid"]))) == [320, 0, 80]


def test_a_purchase_stays_beside_an_impression_of_the_same_item(clicks):
    assert count(pd.concat([clicks.assign(label=0), clicks.assign(label=1)])) == 600


def test_a_label_removes_no_rating_that_is_scored(toy):
    rows = toy.assign(label=(toy.rating >= 4).astype(int), disliked=(toy.rating < 2).astype(int))
    assert count(rows, "Bias", "rating") == count(model="BPR", protocol="by-date") == 600
    assert count(model="Bias") == count(model="BPR") == rows.label.sum()
    assert count(rows.assign(rating=1), protocol="by-date") == rows.label.sum()


def test_a_review_stays_with_its_row(toy):
    rows = with_reviews(toy).assign(quantity=np.where(SAYS_NO, -1, 1))
    train = split(rows, "HARMF", "rating")[0]
    numbers = train.inter_feat[ROW_NUMBER].numpy()
    assert not SAYS_NO[numbers].any()
    assert raw_pairs(train) == list(rows.iloc[numbers][["user_id", "item_id"]].itertuples(False))


def test_a_field_that_the_user_names_is_the_users_to_handle(clicks):
    every = {"load_col": {"inter": "*"}}
    rows = clicks.assign(label=1 - SAYS_NO)
    assert count(rows, val_interval={"label": "[0,1]"}, **every) == 600
    assert count(model="Bias", protocol="rating", RATING_FIELD="label") == 600
    assert count(RATING_FIELD="label", relevant_rating=1) == 600
    assert count(RATING_FIELD="label") == 400
    views = clicks.assign(event=np.where(SAYS_NO, "view", "purchase"), quantity=1 - SAYS_NO)
    assert count(views, val_interval={"event": ["view"]}, **every) == 200


def test_what_convert_has_cleaned_is_left_alone(clicks):
    write_dataset(clicks.assign(event=np.where(SAYS_NO, "return", "purchase")))
    for version, expected in ((1, 400), (2, 600)):
        Path("dataset/toy", converted.FILE_NAME).write_text(
            f"data_format: {version}\nconversion: {{skip: [guest]}}"
        )
        assert count() == expected


def test_data_that_only_say_no_are_refused(clicks):
    with pytest.raises(DataError, match=r"Every row of toy says no \(600 by label\)"):
        split(clicks.assign(label=0))


def test_a_code_for_not_rated_stops_a_run_that_predicts_ratings(toy):
    rows = toy.assign(rating=np.where(SAYS_NO, -1, toy.index % 10 + 1))
    for model in ("Bias", "FM"):
        with pytest.raises(
            DataError, match=r"rating -1 looks like a code.*val_interval.*\(-1,inf\).*\[-1,inf\]"
        ):
            split(rows, model, "rating")
    for interval, expected in (("(-1,inf)", 400), ("[-1,inf]", 600)):
        assert count(model="Bias", protocol="rating", val_interval={"rating": interval}) == expected
    assert count() == 600

    write_parts(rows[:480], rows[480:540], rows[540:])
    with pytest.raises(DataError, match="Remove those rows from the files"):
        split(model="Bias", protocol="rating", val_interval={"rating": "[1,10]"}, **PRESPLIT)
    assert count(model="Bias", protocol="rating", val_interval={"rating": "[-1,10]"}, **PRESPLIT) == 600


def test_a_code_is_found_past_an_open_interval_in_a_held_out_file_and_for_relevant_rating(toy):
    rows = toy.assign(rating=np.where(SAYS_NO, 99, toy.rating))
    write_dataset(rows)
    write_parts(toy[:480], toy[480:540], rows[540:])
    for settings in ({"val_interval": {"rating": "[1,inf)"}}, PRESPLIT, {}):
        with pytest.raises(DataError, match=r"rating 99 looks like a code.*\[-inf,99\]"):
            split(relevant_rating=4, **settings)


def test_a_code_in_rows_that_a_filter_drops_stops_nothing(toy):
    rows = toy.assign(rating=np.where(SAYS_NO, -1, toy.rating), event=np.where(SAYS_NO, "view", "rate"))
    filters = {"load_col": {"inter": ["event"]}, "val_interval": {"event": ["rate"]}}
    assert count(rows, "Bias", "rating", **filters) == 400
