"""Files that read without an error, but not as their owner meant."""

from pathlib import Path

import pandas as pd
import pytest
from support import prepare

from recbole_ext import DataError, SettingError, from_dataframe
from recbole_ext.cli import main


def events(**columns):
    count = len(next(iter(columns.values())))
    return pd.DataFrame({"user": [n % 3 for n in range(count)], "item": range(count), **columns})


def test_the_advice_for_packed_dates_keeps_to_the_order_that_was_given():
    frame = events(date=["140321", "150321", "020421"])
    with pytest.raises(DataError, match="such as time_format=%d%m%y, if"):
        from_dataframe(frame, "shop", date_order="dmy")
    with pytest.raises(DataError, match="time_format=%y%m%d or time_format=%d%m%y"):
        from_dataframe(frame, "shop")


@pytest.mark.parametrize(
    ("odd", "warning"), [("1970-01-01", "up to 1970"), ("9999-12-31", "after 2100"), ("1995-01-01", None)]
)
def test_times_that_stand_for_none_get_a_warning(odd, warning):
    notes = " ".join(from_dataframe(events(date=["2021-03-14", "2021-03-15", odd]), "shop").notes)
    assert warning in notes if warning else "Warning" not in notes


@pytest.mark.parametrize(
    ("text", "items", "said"),
    [
        ("u1\twhole milk,eggs\nu2\trye bread,eggs\n", ["whole milk", "eggs", "rye bread", "eggs"], ""),
        ("id,history\n1,5 6\n2,6\n", ["5", "6", "6"], ""),
        ("u1 5:4 6:3\nu2 6:5\n", ["5:4", "6:3", "6:5"], "Warning: '5:4' was read as one id"),
        ('user,items,timestamps\nu1,"5 6","100 200"\n', None, "the column 'timestamps'"),
    ],
)
def test_layouts_of_lists(text, items, said, capsys):
    Path("lists.txt").write_text(text)
    assert main(["convert", "lists", "lists.txt", "--name=toy"]) == (items is None)
    assert said in "".join(capsys.readouterr())
    if items:
        assert pd.read_csv("dataset/toy/toy.inter", sep="\t", dtype=str)["item_id:token"].tolist() == items


def test_steps_that_run_through_one_user_after_another_are_not_cut_by_date():
    frame = events(rating=[3, 4] * 20)
    from_dataframe(frame, "log", time_column="order")
    assert len(prepare("Pop", "log", protocol="by-date").test.dataset) == 4
    from_dataframe(frame.sort_values("user"), "toy", time_column="order")
    with pytest.raises(DataError, match="one user after another"):
        prepare("Pop", protocol="by-date")


def test_a_filter_by_event_names_the_real_kinds(caplog):
    assert "'view', 'cart'" in " ".join(from_dataframe(events(event=["view", "cart"] * 20), "toy").notes)
    with pytest.raises(SettingError, match=r"needs a list: \{'event': \['view'\]\}"):
        prepare("Pop", protocol="top-n", val_interval={"event": "view"})
    prepare("Pop", protocol="top-n", val_interval={"event": ["view", "cartt"]})
    assert "No row has 'cartt' in event, as val_interval asks. Did you mean cart?" in caplog.text
