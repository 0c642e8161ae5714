"""A title above the header is passed over, and a row of data is never taken for the header."""

import pytest
from reading import convert, workbook, write, written

EVENTS = "user,item\nann,i0\nann,i2\nann,Gamma\n"


def saved(text, ending):
    content = workbook([line.split(",") for line in text.splitlines()]) if ending == "xlsx" else text
    write({f"in.{ending}": content})
    return f"in.{ending}"


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "text",
    [
        "actor,target,actor_type,target_type\n11,701,User,Product\n12,702,User,Product\n14,701,Admin,Brand\n",
        "actor,target,actor_type,target_type\n11,701,Admin,Brand\n12,702,User,Product\n",
        "actor,target,actor_type,target_type\nann,tea,User,Product\nbo,pie,User,Brand\n",
        "actor,target,actor_type,target_type\nann,tea,User,Product\nbo,pie,Admin,Brand\n",
        "Spring\n\nactor,target,a,b\n\n11,701,User,Product\n12,702,Admin,Brand\n",
        ",actor,target,a,b\n0,11,701,Customer,Book\n1,12,702,Shop,Tea\n",
        "actor,target,note\n11,701,a user liked this item a lot\n12,702,a user saw this one a lot\n",
        "actor,target,tags\n11,701,new|user|item\n12,702,old|cheap|red\n",
    ],
)
def test_a_row_of_events_is_no_header(capsys, text, ending):
    assert convert(saved(text, ending)) == 1
    assert "'actor', 'target'" in capsys.readouterr().err


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "rows",
    [
        "i0,Alpha,TV\ni1,Beta,Movie\ni2,Gamma,TV\n",
        "i0,Alpha,Movie\ni2,Gamma,TV\n",
        "a,Alpha,TV\nb,Book,TV\nc,Gamma,TV\n",
        "i0,Alpha,TV\ni1,The Movie Show,TV\ni2,A Gamma Ray,TV\n",
        "i0,Alpha,TV\ni1,Beta,TV|Movie\ni2,Gamma,TV|i2\n",
        "i0,Alpha,US\ni1,Beta,ID\ni2,Gamma,i2\n",
    ],
)
def test_a_row_of_items_is_no_header(capsys, rows, ending):
    write({"events.csv": EVENTS})
    assert convert("events.csv", f"--items={saved('show_ref,name,type' + chr(10) + rows, ending)}") == 1
    assert "'show_ref', 'name', 'type'" in capsys.readouterr().err


def test_a_file_with_no_header_keeps_its_first_row(capsys):
    write({"in.csv": "11,701,User,Product\n12,702,User,Brand\n"})
    assert convert("in.csv") == 1
    assert "'11', '701', 'User', 'Product'" in capsys.readouterr().err
    assert convert("in.csv", "--columns=user,item,a,b") == 0
    assert written() == ["11,701", "12,702"]


@pytest.mark.parametrize("sign", [",", "\t", " "])
@pytest.mark.parametrize("comment", ["# pairs", "# Users: 2, items: 2", "% pairs"])
def test_a_comment_above_the_rows_is_no_row(comment, sign):
    write({"in.txt": f"{comment}\n#1{sign}tea\nbo{sign}pie\n"})
    assert convert("in.txt", "--columns=user,item") == 0
    assert written() == ["#1,tea", "bo,pie"]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("above", "rows"),
    [
        ("Spring\nuser,item", ["ann,tea"]),
        ("Spring,,\nuser,item,rating", ["ann,tea,4"]),
        ("Exported,2024-03-01\n\nuser,item", ["ann,tea", "bo,pie"]),
        ("Report,Sales\nExported,2024-03-01\nuser,item", ["u1,i1", "u2,i2"]),
        ("Shop,Spring\nuser,item", ["ann,tea"]),
        ("Shop,Spring\nuser_id,item_id", ["ann,tea"]),
        ("Who,What,How good\nuser,item,rating", ["ann,tea,4"]),
        ("Customer,Product,\nuser_id,item_id,rating", ["ann,tea,4"]),
        ("user,item", ["user,tea", "ann,item"]),
    ],
)
def test_a_title_may_stand_above_the_header(above, rows, ending):
    assert convert(saved("\n".join([above, *rows]), ending)) == 0
    assert written() == rows


@pytest.mark.parametrize("title", ["Product list", "Product,All,", "Product,All\n", "Our shop, spring, 2024"])
def test_a_title_may_stand_above_the_items(title):
    write({"events.csv": EVENTS, "items.csv": f"{title}\nitem,brand,size\nGamma,Ace,big\n"})
    assert convert("events.csv", "--items=items.csv") == 0
    assert written("item") == ["Gamma,Ace,big"]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_skip_lines_settles_a_title_that_looks_like_a_header(ending):
    file = saved("Our,Spring,Sales\nuser,item,note\nann,tea,hot\n", ending)
    assert convert(file) == 1
    assert convert(file, "--skip_lines=1") == 0
    assert written() == ["ann,tea"]


def test_a_wide_header_is_read_whole():
    names = [f"feature_number_{number}" for number in range(19_997)]
    write({"in.csv": ",".join([*names, "user,item,rating\n"]) + "x," * len(names) + "ann,tea,4\n"})
    assert convert("in.csv") == 0
    assert written() == ["ann,tea,4"]
