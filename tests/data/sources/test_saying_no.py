"""Rows that are no positives, cells that are no ids, and times in several columns."""

from pathlib import Path

import pandas as pd
import pytest
from reading import convert, write, written

from recbole_ext import DataError, from_dataframe

MARCH_14 = 1_710_374_400


def converted(text, *flags):
    write({"in.csv": text})
    return convert("in.csv", *flags)


@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [
        ("Quantity", "6", "-1"),
        ("QTY", "2.5", "(2)"),
        ("units", "1", "0"),
        ("Amount", "$3.50", "-$3.50"),
        ("click", "1", "0"),
        ("is_clicked", "True", "FALSE"),
        ("label", "1", "-1"),
        ("liked", "yes", "no"),
        ("returned", "0", "1"),
        ("event_type", "purchase", "Return"),
        ("order_status", "shipped", "Cancelled"),
    ],
)
def test_a_row_that_says_no_is_set_aside(column, yes, no, capsys):
    text = f"user,item,{column}\na,x,{yes}\na,y,{no}\nb,z,{yes}\n"
    assert converted(text) == 0
    assert [row[:3] for row in written()] == ["a,x", "b,z"]
    assert [row[:3] for row in written("declined")] == ["a,y"]
    assert f"1 by {column!r}" in capsys.readouterr().out
    assert converted(text, "--outcome_column=none") == 0
    assert len(written()) == 3
    assert not Path("dataset/shop/shop.declined").exists()


def test_a_return_is_no_positive_where_its_quantity_is_the_rating():
    assert converted("user,item,qty\na,x,2\na,y,-2\nb,x,1\n", "--rating_column=qty") == 0
    assert written() == ["a,x,2", "b,x,1"]


def test_a_view_needs_no_quantity_and_any_column_can_be_named():
    assert converted("user,item,event,quantity\na,x,view,0\na,y,purchase,0\na,z,purchase,1\n") == 0
    assert written() == ["a,x,view,0", "a,z,purchase,1"]
    frame = pd.DataFrame({"user": "a", "item": ["x", "y"], "finished": [True, False]})
    assert from_dataframe(frame, "own", outcome_column="finished").rows == 1


def test_a_row_that_says_no_needs_no_rating_but_a_rated_one_is_ambiguous(capsys):
    assert converted("user,item,click,rating\na,x,1,5\na,y,0,\n") == 0
    assert written() == ["a,x,5"]
    assert converted("user,item,label,rating\na,x,1,5\na,y,0,2\n") != 0
    assert "line 3: the row has a rating, but its 'label' says no" in capsys.readouterr().err
    assert converted("user,item,click\na,x,0\n") != 0
    assert "only rows that say no" in capsys.readouterr().err


@pytest.mark.parametrize(("code", "count"), [(-1, 2), (99, 2), (-999, 1), (0, 20)])
def test_a_code_for_not_rated_stops_the_conversion(code, count, capsys):
    ratings = [*range(1, 11), *[code] * count]
    text = "user,item,rating\n" + "".join(f"a,i{n},{rating}\n" for n, rating in enumerate(ratings))
    assert converted(text) != 0
    assert f"Pass --missing_ratings={code} " in capsys.readouterr().err
    assert converted(text, f"--missing_ratings={code}") == 0
    assert "rating scale  1 to 10" in capsys.readouterr().out
    assert len(written("declined")) == count
    assert converted(text, "--missing_ratings=none") == 0
    assert len(written()) == len(ratings)


@pytest.mark.parametrize("ratings", [[-2, -1, 0, 1, 2], [0, 1, 2, 3, 4, 5], [-1, 1], [0.5, 1, 9, 9.5]])
def test_a_scale_that_begins_low_is_no_code(ratings):
    frame = pd.DataFrame({"user": "a", "item": range(len(ratings)), "rating": ratings})
    assert from_dataframe(frame, "shop").rows == len(ratings)


@pytest.mark.parametrize(
    "cells",
    [
        ["p1-1 p2-0", "p3-0 p1-1"],
        ["N12 N345 N6", "N7"],
        ["[1, 2]", "[3]"],
        ["['milk', 'tea']", "['tea']"],
        ["17|18", "19"],
        ["milk,tea", "tea,bread", "bread,milk"],
    ],
)
def test_a_cell_that_lists_items_is_refused(cells):
    frame = pd.DataFrame({"user": "a", "item": cells})
    with pytest.raises(DataError, match=r"which list several items.*whole_ids=True"):
        from_dataframe(frame, "shop")
    assert from_dataframe(frame, "shop", whole_ids=True).items == len(cells)


def test_titles_are_ids():
    titles = ["Blade Runner 2049", "Matrix, The", "Thing, The", "[REC]", "2001 A Space Odyssey", "SKU 12"]
    assert from_dataframe(pd.DataFrame({"user": "a", "item": titles}), "shop").items == len(titles)


@pytest.mark.parametrize("error", ["#REF!", "#N/A", "#VALUE!", "#DIV/0!"])
def test_a_spreadsheets_error_is_no_id(error, capsys):
    assert converted(f"user,item\na,#1\na,{error}\n") != 0
    assert f"line 3: item is {error}, a spreadsheet's error" in capsys.readouterr().err
    assert converted(f"user,item\na,#1\na,{error}\n", f"--missing_ids={error}") == 0
    assert written() == ["a,#1"]


@pytest.mark.parametrize(
    ("names", "cells", "seconds"),
    [
        ("day,month,year", "14,3,2024", 0),
        ("Order Year,Order Month,Order Day", "2024,March,14", 0),
        ("year,month,day,hour", "2024.0,3.0,14.0,1", 3600),
        ("year,month,day,hour,minute,second", "2024,03,14,1,2,3", 3723),
        ("day,month,year,time", "14,3,2024,01:02", 3720),
        ("date,time", "14.03.2024,01:02:03", 3723),
        ("date,hour,minute", "2024-03-14,1,2", 3720),
        ("date,year,month,day", "2024-03-14,1999,1,1", 0),
    ],
)
def test_a_time_in_several_columns_is_joined(names, cells, seconds):
    assert converted(f"user,item,{names}\na,x,{cells}\n") == 0
    assert written() == [f"a,x,{MARCH_14 + seconds}"]


def test_a_session_is_the_user_only_if_there_is_no_other():
    assert converted("SessionId,ItemId\ns1,x\n") == 0
    assert written() == ["s1,x"]
    assert converted("SessionId,Customer,ItemId\ns1,anna,x\n") == 0
    assert written() == ["anna,x"]
