"""An item table may have several rows for one item."""

from pathlib import Path

import pandas as pd
import pytest
from reading import convert, write, written

from recbole_ext.data.sources.attribute_file import write_attributes
from recbole_ext.data.sources.frames import read_frame
from recbole_ext.data.sources.options import ValueOptions
from recbole_ext.data.sources.table import BadRows


def merged(column, *cells):
    rows = [f"a,{cell}" for cell in cells]
    write(
        {"in.csv": "user,item\nann,a\n", "items.csv": "\n".join([f"item,{column}", rows[0], "b,", *rows[1:]])}
    )
    assert convert("in.csv", "--items=items.csv") == 0
    first, second = written("item")
    assert second == "b,"
    return first.removeprefix("a,"), Path("dataset/shop/shop.item").read_text().split()[1].split(":")[1]


@pytest.mark.parametrize(
    ("column", "cells", "labels"),
    [
        ("cuisine", ["Thai", "", "Fast food", "n/a", "Thai"], "Thai Fast_food"),
        ("genres", ["Drama|Crime", "Crime|War"], "Drama Crime War"),
        ("genres", ["['Drama']", "['Sci Fi']"], "Drama Sci_Fi"),
        ("author_id", [7, 12], "7 12"),
        ("tag", [7, 12], "7 12"),
    ],
)
def test_labels_are_gathered(column, cells, labels):
    assert merged(column, *cells) == (labels, "token_seq")


@pytest.mark.parametrize(
    ("column", "cells", "kind"),
    [
        ("price", ["9.5", "8"], "float"),
        ("in_stock", ["true", "false"], "token"),
        ("hidden", ["Y", "N"], "token"),
        ("status", ["new", "gone"], "token"),
        ("added", ["2024-01-15", "2024-02-15"], "token"),
        ("title", ["Old name", "New name"], "token_seq"),
    ],
)
def test_of_other_cells_the_last_filled_one_counts(capsys, column, cells, kind):
    assert merged(column, *cells, "") == (cells[-1], kind)
    assert f"disagree in {column!r}" in capsys.readouterr().out


def test_rows_that_agree_leave_one_label():
    assert merged("brand", "Big Bakery", "Big Bakery") == ("Big Bakery", "token")


def test_the_gathered_fields_are_returned():
    frame = pd.DataFrame({"user": [1, 1.0], "Likes Food": ["Thai", "Vegan"], "city": "Reno", "age": [30, 31]})
    table = read_frame(frame, "users")
    found = write_attributes("user", table, Path("out"), ValueOptions(), BadRows(table, None), bool, True)
    assert found == ({"likes_food": "token_seq", "city": "token", "age": "float"}, 1, ["likes_food"])
