"""Each condition in `where` is obeyed or refused."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from recbole_ext import DataError, SettingError
from recbole_ext.cli.filters import conditions_in
from recbole_ext.data.ids import Ids
from recbole_ext.runtime import column_index, scales
from recbole_ext.runtime.filters import Filters

COLUMNS = {
    "hidden:token": ["true", "false", "", "FALSE", "yes"],
    "price:float": ["-2.5", "10", "19.99", "20", ""],
    "cost:token": ["1,5", "2", "1.250,75", "n/a", "-0,25"],
    "year:token": ["1989", "1990", "2001", "unknown", ""],
    "month:token": ["01", "08", "10", "12", ""],
    "genre:token_seq": ["Drama Comedy", "Drama", "Science_Fiction", "", "War"],
    "sizes:token_seq": ["36 42", "38", "40 41", "", "S"],
    "age:token": ["<18", "18-25", ">60", "a=b", "Yahoo!"],
    "added:token": ["2024-05-31 23:59:59", "2024-06-01", "2024-06-01 18:30", "2024-06-02", ""],
    "issue:token": ["2023-12", "2024-05", "2024-06", "2024-07", ""],
    "blank:token": [""] * 5,
}
MOMENTS = [
    datetime(2024, 5, 31, 23, 59, tzinfo=UTC),
    datetime(2024, 6, 1, 0, 0, tzinfo=UTC),
    datetime(2024, 6, 1, 18, 30, tzinfo=UTC),
    datetime(2024, 6, 2, 0, 0, tzinfo=UTC),
    datetime(2025, 1, 13, 8, 0, tzinfo=UTC),
]


def filters_of(columns, options=None):
    table = {
        name.partition(":")[0]: {"type": name.partition(":")[2], "cells": ["", *cells]}
        for name, cells in columns.items()
    }
    ids = ["[PAD]", *(f"i{n}" for n in range(len(next(iter(columns.values())))))]
    return Filters(Ids(np.array(ids, object), "item", ""), table, " ", options)


def passing(where, columns=COLUMNS, options=None):
    """A text is read as flags, parted by `&`. The result has a digit for each item that passes."""
    where = conditions_in(where.split("&")) if isinstance(where, str) else where
    return "".join(map(str, np.flatnonzero(filters_of(columns, options).allowed(None, None, where)[1:])))


@pytest.mark.parametrize(
    ("where", "expected"),
    {
        "hidden!=true": "123",
        " hidden != true ": "123",
        "hidden==true": "04",
        "hidden=": "2",
        "hidden!=": "0134",
        "price<20": "012",
        "price <= 20": "0123",
        "price>10": "23",
        "price>=10&price<20": "12",
        "price>0&price>10": "23",
        "price>20&price<10": "",
        "price<-1": "0",
        "price>=-2.5&price<=19,99": "012",
        "price=19,99": "2",
        "price=[-3,1e1]": "01",
        "price!=[10,20)": "034",
        "price=10&price=20": "13",
        "price=10&price=20&price>10": "3",
        "price!=10&price!=20": "024",
        '{"price": {">=": 10}, "price": {"<": 20}}&price!=10': "2",
        "cost>1.5": "12",
        "cost<0": "4",
        "cost!=1.5": "1234",
        "year>=1990": "12",
        "month<9": "01",
        "month=[8,10]": "12",
        "month=8": "",
        "genre!=drama": "234",
        "genre!=Science Fiction&genre!=War": "013",
        "genre=Drama&genre!=Comedy": "1",
        "genre!=Western": "01234",
        "sizes>41": "0",
        "sizes>=37&sizes<=40": "12",
        "age=<18": "0",
        "age=>60": "2",
        "age!=<18": "1234",
        "age=a=b": "3",
        "age=Yahoo!": "4",
        "age=<12": "",
        "age=[a,b]": "",
        "added<=2024-06-01 12:00": "01",
        "added>2024-06-01T20:00+02:00": "23",
        "added=2024-06-01 00:00": "1",
        "added=[1 June 2024, 2 June 2024)": "12",
        "added<2024-06": "0",
        "added<=2024": "0123",
        "issue>=2024-06": "23",
        "issue=[2024-06-01,inf)": "23",
        "issue!=2024-05": "0234",
        "blank>3": "",
        "blank=new": "",
        "blank!=new": "01234",
    }.items(),
)
def test_each_sign_means_what_it_says(where, expected):
    assert passing(where) == expected


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"Price": {">=": 10, "<": 20}}, "12"),
        ({"price": {"!=": [10, 20], ">": -np.inf}}, "02"),
        ({"hidden": {"!=": True}, "genre": {"=": ["War", "Drama"]}}, "1"),
        ({"genre": {"!=": []}}, "01234"),
        ({"genre": {"=": []}}, ""),
        ({"added": {"<=": date(2024, 6, 1)}}, "012"),
        ({"added": {"<=": pd.Timestamp("2024-06-01")}}, "01"),
        ({"added": {">": np.datetime64("2024-06-01T18:00")}}, "23"),
    ],
)
def test_python_has_the_same_signs(where, expected):
    assert passing(where) == expected


@pytest.mark.parametrize(
    "where",
    [
        *({key: 10} for key in ("price!", "price>", "price >=", "!price", "-price", "price≠", "price\uff1e")),
        *({"price": value} for value in (">5", [">=10", "<20"], "!=10", [{">": 5}], {"gte": 5}, {">": None})),
        *({"genre": value} for value in ("!=Drama", "!Drama", "<>Western", {"~=": "Drama"})),
        *(f"price{sign}10" for sign in ("<>", "=>", "=<", "~=", "!==", "===", "=!", "<<", "+=", "! =")),
        *("genre<>Drama", "genre~=Drama", "genre=!Drama", "genre>Drama", "genre>5", "genre=[1,2]"),
        *("price>", "price>cheap", "price>nan", "price<1,000", "price=[1,5,20]", "10<price<20", "price"),
        *("price>2024-06-01", "year>2024-06-01", "price=[10,)", "year=>1990"),
        *("added>5", "added>soon", "added>2024-13-01", "added>01/06/2024", "added=>2024-06-01"),
        *("hidden!=ture", "hidden!='true'", "added!=soon", "added=[2024-06-01,inf"),
        *("added=[2024-07-01,2024-06-01]", "added=[Jun 1, 2024, Jun 2, 2024)"),
    ],
    ids=ascii,
)
def test_no_sign_is_dropped(where):
    with pytest.raises(SettingError):
        passing(where)


@pytest.mark.parametrize(
    "spell",
    [
        *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%Y%m%d"),
        *("%b %d, %Y", "%a, %d %B %Y %H:%M:%S GMT", "%Y%m%d%H%M%S"),
        lambda moment: f"{moment.timestamp():.0f}",
        lambda moment: f"{1000 * moment.timestamp():.0f}",
        lambda moment: str(25_569 + moment.timestamp() / 86_400),
        # As after an update that brought dates in another spelling.
        lambda moment: format(moment, "%Y-%m-%d" if moment.day == 1 else "%d/%m/%Y"),
    ],
)
def test_a_day_is_the_whole_day_however_the_cells_are_spelt(spell):
    columns = {"added:token": [spell(each) if callable(spell) else format(each, spell) for each in MOMENTS]}
    for sign, expected in {"<": "0", "<=": "012", "=": "12", "!=": "034", ">=": "1234", ">": "34"}.items():
        assert passing(f"added{sign}2024-06-01", columns) == expected, sign
    assert passing("added=[2024-06-01,inf)", columns) == "1234"
    assert passing("added=(2024-05-31,2024-06-02]", columns) == "123"


def test_cells_that_can_be_read_in_two_ways_are_not_guessed():
    columns = {"added:token": ["01/06/2024", "02/05/2024"], "cost:token": ["1,250", "2"]}
    for where in ("added>2024-05-15", "added!=2024-06-01", "cost>1"):
        with pytest.raises(SettingError, match="Give update the item table"):
            passing(where, columns)
    assert passing("added=01/06/2024&cost=1,250", columns) == "0"
    day_first = {"date_order": "dmy", "user_column": "Customer"}
    assert passing("added>2024-05-15", columns, day_first) == "0"
    assert passing("added<01/06/2024", columns, day_first) == "1"


def test_warnings_tell_of_absent_labels_and_of_cells_that_cannot_be_compared(caplog):
    passing("genre!=Dramma&year>1990")
    assert "No item has 'Dramma' in genre. Did you mean drama?" in caplog.text
    assert "such as 'unknown'" in caplog.text
    passing("genre=Dramma", {"genre:token_seq": ["Drama War"]})
    assert caplog.messages[-1].endswith("Did you mean drama?")
    caplog.clear()
    assert passing("hidden!=true&price>1", {"hidden:token": ["false"], "price:float": ["2"]}) == "0"
    assert not caplog.text


def test_many_values_cost_one_search_one_pass_and_one_warning(caplog, monkeypatch):
    calls, within = [], scales.Scale.within
    monkeypatch.setattr(column_index, "suggest", lambda *_: calls.append("search") or "")
    monkeypatch.setattr(scales.Scale, "within", lambda *given: calls.append("pass") or within(*given))
    where = {
        "genre": ["x" * 10**6, "Drama", *(f"label {n}" for n in range(55_000))],
        "price": [f"[{n},{n + 1})" for n in range(5000)],
    }
    assert passing(where) == "1"
    assert calls == ["search", "pass"]
    (warning,) = caplog.messages
    assert "and 54,996 more" in warning
    assert len(warning) < 300


def test_a_long_id_is_cut_short_in_a_message():
    with pytest.raises(DataError, match=r"^Unknown item: 'x{79}\.\.\."):
        Ids(np.array(["[PAD]", "i1"], object), "item", "").numbers(["x" * 10**6])
