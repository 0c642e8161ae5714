"""Lists and objects in the cells of JSON Lines and Parquet."""

import json

import pyarrow as pa
import pytest
from pyarrow.parquet import write_table
from reading import convert, write, written

LONG = 2**60 + 1


@pytest.fixture(params=["jsonl", "parquet"])
def saved(request):
    def save(*records):
        if request.param == "jsonl":
            write({"in.jsonl": "\n".join(map(json.dumps, records))})
        else:
            write_table(pa.Table.from_pylist(records), "in.parquet")
        return f"in.{request.param}"

    return save


@pytest.mark.parametrize(
    ("record", "flags"),
    [
        ({"user": 1, "events": [{"item": 5, "ts": 10}, {"item": 6, "ts": 20}]}, []),
        ({"user": 1, "timestamp": 3, "events": [{"item": 5, "ts": 10}, {"item": 6, "ts": 20}]}, []),
        ({"user": {"id": 1}, "products": [{"id": 5, "time": 10}, {"id": 6, "time": 20}]}, []),
        ({"user": 1, "events": [{"aid": 5, "ts": 10}, {"aid": 6, "ts": 20}]}, ["--item_column=aid"]),
        ({"user": 1, "item": [5, 6], "time": [10, 20], "tags": ["a"]}, []),
        ({"user": 1, "item_ids": [5, 6], "timestamps": [10, 20]}, []),
        ({"user": 1, "seen": [5, 6], "times": [10, 20]}, ["--item_column=seen", "--time_column=times"]),
        ({"user": [1, 1], "item": [5, 6], "time": [10, 20]}, []),
    ],
)
def test_each_entry_is_an_event(saved, record, flags):
    assert convert(saved(record), *flags) == 0
    assert written() == ["1,5,10", "1,6,20"]


def test_an_item_may_list_its_users_and_an_empty_list_has_no_events(saved):
    reviews = [{"user": "ann", "rating": 4}, {"user": "bo", "rating": 2}]
    assert convert(saved({"item": "a", "reviews": reviews}, {"item": "b", "reviews": []})) == 0
    assert written() == ["ann,a,4", "bo,a,2"]


def test_ids_may_lie_in_objects(saved):
    assert convert(saved({"user": {"id": 1, "name": "Ann"}, "properties": {"product_id": 5}})) == 0
    assert written() == ["1,5"]


def test_a_gap_in_a_list_is_one_bad_row_and_rounds_no_id(saved, capsys):
    assert convert(saved({"user": 1, "item": [LONG, None]}), "--skip_bad_rows") == 0
    assert written() == [f"1,{LONG}"]
    assert "1, entry 2: item is blank" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"user": 1, "item": [5, 6], "rating": [4]}, "item has 2 entries, but rating has 1"),
        ({"user": 1, "items": [[5, 10], [6, 20]]}, "holds lists inside lists"),
        ({"user": 1, "views": [{"item": 5}], "orders": [{"item": 6}]}, "--item_column=orders.item"),
        ({"user": 1, "events": [{"aid": 5}]}, "'events.aid'"),
        ({"user": 1, "item": 5, "rating": [4, 5]}, "rating is of the type list"),
    ],
)
def test_a_refusal_names_the_cause_and_does_not_advise_to_skip_every_row(saved, capsys, record, cause):
    assert convert(saved(record)) == 1
    assert cause in (error := capsys.readouterr().err)
    assert "--skip_bad_rows" not in error


def test_one_of_several_lists_can_be_chosen(saved):
    file = saved({"user": 1, "views": [{"item": 5, "ts": 1}], "orders": [{"item": 6, "ts": 2}]})
    assert convert(file, "--item_column=orders.item") == 0
    assert written() == ["1,6,2"]


def test_lists_as_the_ids_of_an_item_table_are_not_to_be_skipped(saved, capsys):
    write({"events.csv": "user,item\nann,5\n"})
    assert convert("events.csv", f"--items={saved({'item': [5, 6], 'brand': 'Ace'})}") == 1
    assert "item is of the type list" in (error := capsys.readouterr().err)
    assert "--skip_bad_rows" not in error
