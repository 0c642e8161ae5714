"""Files as people have them. Each gives the right values, or a message that names the cause."""

import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook
from support import planted_ratings, prepare, raw_pairs, run_with_results, write_dataset

from recbole_ext import DataError, from_dataframe, load
from recbole_ext.cli import main


def convert(content, *flags, file="in.csv", kind="table"):
    if content is not None:
        Path(file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return main(["convert", kind, file, "--name=shop", "--overwrite", *flags])


def written(suffix="inter"):
    table = pd.read_csv(f"dataset/shop/shop.{suffix}", sep="\t", dtype=str, keep_default_na=False, quoting=3)
    return table.to_dict("list")


def timed(*times):
    return "user,item,date\n" + "".join(f'u,i{number},"{time}"\n' for number, time in enumerate(times))


def days():
    return [f"{datetime.fromtimestamp(float(time), UTC):%F}" for time in written()["timestamp:float"]]


@pytest.mark.parametrize("sign", [" ", "/", "-", ".", ". ", ", ", ""])
def test_a_column_has_one_order_and_the_option_is_obeyed(sign, capsys):
    dates = [sign.join(parts) for parts in (("01", "02", "2021"), ("13", "02", "2021"), ("05", "03", "2021"))]
    assert convert(timed(*dates)) == 0
    assert days() == ["2021-02-01", "2021-02-13", "2021-03-05"]
    assert convert(timed(dates[0]), "--date_order=mdy") == 0
    assert days() == ["2021-01-02"]
    assert convert(timed(*dates), "--date_order=mdy") == convert(timed(dates[0], dates[2])) == 1
    assert capsys.readouterr().err.count("--date_order") >= 2


@pytest.mark.parametrize(
    ("times", "flags", "expected"),
    [
        (["14032021", "1042021"], [], ["2021-03-14", "2021-04-01"]),
        (["1042021"], ["--time_format=%d%m%Y"], ["2021-04-01"]),
        (["20210314.0", "20210401.0"], [], ["2021-03-14", "2021-04-01"]),
        (["2019", "2020"], ["--time_format=%Y"], ["2019-01-01", "2020-01-01"]),
        (["14-Mar-21"], ["--date_order=ymd"], ["2014-03-21"]),
        (["14MAR2021", "01Sept2021"], [], ["2021-03-14", "2021-09-01"]),
    ],
)
def test_packed_dates(times, flags, expected):
    assert convert(timed(*times), *flags) == 0
    assert days() == expected


@pytest.mark.parametrize(
    "times",
    [
        ["2019", "2020", "2021"],
        ["2019.5", "2020.25"],
        ["202103", "202104"],
        ["210314", "210401"],
        ["140321", "10421", "251220"],
        ["2021073", "2021091"],
        ["2103140926", "2104011000"],
        ["210314092653", "210401100000"],
        ["2021-03-14", "2021-03-15", "03/04/2021"],
        ["13/02/2021", "14/02/2021", "02-01-2021"],
        ["2021-03-14", "2021-03-15", "44269"],
        ["2021-03-14 garbage"],
        ["2021-03-14-05"],
        ["14 March 2021 25:00"],
        ["14 March 2021 13:00 PM"],
        ["14 March 2021 12 13"],
    ],
)
def test_what_no_one_format_accounts_for_is_refused(times, capsys):
    assert convert(timed(*times)) == 1
    assert "--time_format" in capsys.readouterr().err


@pytest.mark.parametrize("steps", [[0, 1, 2], range(1, 3000), range(100_101, 103_000), [5, 2020, 7]])
def test_steps_stay_steps(steps, capsys):
    assert convert(timed(*steps)) == 0
    assert written()["timestamp:float"] == list(map(str, steps))
    assert "1970" not in capsys.readouterr().out


def test_an_id_that_was_a_float_is_the_same_id(capsys):
    Path("items.csv").write_text("item,brand\n7.0,acme\n")
    assert convert("user,item\n101.0,7\n101,1.50\n102.0,12e45\n", "--items=items.csv") == 0
    assert written() == {"user_id:token": ["101", "101", "102"], "item_id:token": ["7", "1.50", "12e45"]}
    assert written("item")["item_id:token"] == ["7"]
    assert "101.0 and 101" in capsys.readouterr().out


@pytest.mark.parametrize(
    "lost",
    [
        "1.2345678901234568e+18",
        "1,23457E+15",
        "1e+16",
        "1.23457E11",
        "1234567890123456800.0",
        np.float32(2**24 + 2),
    ],
)
def test_an_id_that_has_lost_digits_is_refused(lost):
    with pytest.raises(DataError, match=r"rounded|lost digits"):
        from_dataframe(pd.DataFrame({"user": [lost], "item": ["a"]}), "shop")


def test_long_ids_that_a_spreadsheet_has_cut_are_pointed_out(caplog):
    from_dataframe(
        pd.DataFrame({"user": ["1234567890123450000", "2234567890123450000"], "item": "a"}), "shop"
    )
    assert "all end in zeros" in caplog.text


@pytest.mark.parametrize("spelling", ["{}", "{}.0", "00{}"])
def test_a_model_finds_the_ids_of_its_file_as_pandas_reads_it(toy, spelling):
    path = write_dataset(toy.assign(user_id=toy.user_id.str[1:].map(spelling.format)))
    run_with_results("Bias")
    model, frame = load("out"), pd.read_csv(path, sep="\t")
    as_text = pd.read_csv(path, sep="\t", dtype=str)
    assert model.predict(frame).equals(model.predict(as_text))
    for user in (7, 7.0, *["7.0", "7"] * (spelling != "00{}")):
        assert model.recommend(user, k=1).user_id[0] == spelling.format(7)


def test_an_id_that_stands_for_nobody_gets_a_warning_and_can_be_dropped(capsys):
    guests = "visit;user;item\n1;NA;a\n1;NA;b\n2;ann;a\n3;NA;c\n"
    assert convert(guests) == 0
    said = capsys.readouterr().out
    assert all(words in said for words in ("'NA' has 3 of 4 rows", "--missing_ids=NA", "--user_column=visit"))
    assert convert(guests, "--missing_ids=NA") == 0
    assert written()["user_id:token"] == ["ann"]


def test_lists_keep_their_ids_in_parquet_and_json_lines_and_csv_says_so(toy, capsys):
    write_dataset(toy.assign(user_id="-" + toy.user_id))
    run_with_results("Bias")
    for ending in ("csv", "parquet", "jsonl"):
        assert main(["recommend", "out", "--all_users", f"--out=lists.{ending}"]) == 0
        assert ("apostrophe" in capsys.readouterr().err) == (ending == "csv")
    expected = load("out").recommend().to_dict("records")
    assert pd.read_parquet("lists.parquet").to_dict("records") == expected
    assert list(map(json.loads, Path("lists.jsonl").read_text().splitlines())) == expected


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#VALUE!", "#NAME?", "Err:502", "inf"])
def test_an_item_table_of_a_shop(capsys, error):
    Path("items.csv").write_text(
        "product_id,productName,Product Description,brand_name,price,average_rating\n"
        f"a,Apple pie,A good pie,Big Bakery,4.50,4.1\nb,Tart,A tart,{error},{error},3.2\n"
    )
    assert convert("user,item\nann,a\n", "--items=items.csv") == 0
    table, said = written("item"), capsys.readouterr().out
    assert list(table)[1:4] == ["product_name:token_seq", "product_description:token_seq", "brand_name:token"]
    assert table["price:float"] == ["4.5", ""]
    assert f"'price' that were read as missing, such as '{error}': 1" in said
    assert "Warning: 'average_rating'" in said
    assert "text_field: product_description" in Path("dataset/shop/recbole-ext.yaml").read_text()


def test_a_column_has_one_decimal_mark(capsys):
    Path("items.csv").write_text("item;price\na;1.234\nb;12,5\n")
    assert convert("user;item;rating\nu;a;1.234\nu;b;12,5\n") == 1
    assert convert("user;item\nu;a\n", "--items=items.csv") == 1
    assert capsys.readouterr().err.count("has both 1.234 and 12,5") == 2
    assert convert("user;item;rating\nu;a;1.234\nu;b;12,5\n", "--items=items.csv", "--decimal=,") == 0
    assert written()["rating:float"] == written("item")["price:float"] == ["1234", "12.5"]


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def test_the_titles_of_ml_10m_are_utf_8():
    files = {"ratings.dat": "1::73::4.5::838985046\n", "movies.dat": "73::Misérables, Les (1995)::Drama\n"}
    assert (
        convert(
            zipped({f"ml-10M100K/{name}": text for name, text in files.items()}),
            file="in.zip",
            kind="movielens",
        )
        == 0
    )
    assert written("item")["movie_title:token_seq"] == ["Misérables, Les"]


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_yelps_zip_with_a_tar_inside(mode):
    records = {
        "review": {"user_id": "-u", "business_id": "b", "stars": 4, "date": "2018-07-07 22:09:11"},
        "business": {"business_id": "b", "name": "Café", "city": "Reno", "state": "NV", "categories": "Tea"},
    }
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as tar:
        for name, record in records.items():
            entry, content = (
                tarfile.TarInfo(f"yelp_academic_dataset_{name}.json"),
                json.dumps(record).encode(),
            )
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    files = {"Yelp JSON/yelp_dataset.tar": packed.getvalue(), "__MACOSX/Yelp JSON/._yelp_dataset.tar": "x"}
    assert convert(zipped(files), file="Yelp-JSON.zip", kind="yelp") == 0
    assert (written()["user_id:token"], written("item")["name:token_seq"]) == (["-u"], ["Café"])


def test_a_zip_with_one_table(capsys):
    files = {"export/ratings.csv": "user,item\na,b\n", "README.txt": "hello", "__MACOSX/._ratings.csv": "x"}
    assert convert(zipped(files), file="in.zip") == 0
    assert written()["item_id:token"] == ["b"]
    assert convert(zipped(files | {"more.csv": ""}), file="in.zip") == 1
    assert "holds ratings.csv, more.csv" in capsys.readouterr().err


def test_a_workbook(capsys):
    book = Workbook()
    book.active.append(["Notes"])
    rows = [["Spring"], [], ["User", "Item", "Rating", "Date"], [101, "007", 4.5, datetime(2021, 3, 4)], []]
    for row in [*rows, ["ann", 8, 3, datetime(2021, 3, 14, 9, 26, 53)]]:
        (book["Data"] if "Data" in book else book.create_sheet("Data")).append(row)
    book.save("in.xlsx")
    assert convert(None, file="in.xlsx") == 0
    assert list(written().values()) == [
        ["101", "ann"],
        ["007", "8"],
        ["4.5", "3"],
        ["1614816000", "1615714013"],
    ]
    book.copy_worksheet(book["Data"])
    book.save("in.xlsx")
    assert convert(None, file="in.xlsx") == 1
    assert "--sheet" in capsys.readouterr().err
    assert convert(None, "--sheet=Data Copy", file="in.xlsx") == 0


PAIRS = "1 7\n1 3\n1 9\n1 4\n2 3\n2 7\n2 4\n2 8\n"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        *((above + PAIRS, "table") for above in ("", "8\n", "2 5 8\n", "3 10\n", "%%MatrixMarket\n2 9 8\n")),
        ("1 7 3 9 4\n\n2 3 7 4 8 \n", "lists"),
        ("user,items\n1,7,3,9,4,,\n2,3,7,4,8,,\n", "lists"),
        ('1\t"[7, 3, 9, 4]"\n2\t"[3, 7, 4, 8]"\n', "lists"),
        ("3 10\n1: 7 3 9 4\n2: 3 7 4 8\n", "lists"),
    ],
)
def test_the_order_of_the_rows_can_stand_for_their_times(text, kind):
    assert convert(text, *["--columns=user,item", "--time_column=order"] * (kind == "table"), kind=kind) == 0
    assert list(map("".join, written().values())) == ["11112222", "73943748", "12345678"]


def test_a_sequential_model_trains_on_ordered_pairs_and_an_unclear_first_line_is_refused(capsys):
    assert convert("2 5\n" + PAIRS, "--columns=user,item") == 1
    assert "--skip_lines=1" in capsys.readouterr().err
    assert convert("2 5\n" + PAIRS, "--columns=user,item", "--skip_lines=1", "--time_column=order") == 0
    assert run_with_results("ITFR", "shop", protocol="next-item", epochs=1)[1].item_id.tolist() == ["4", "8"]


@pytest.mark.parametrize("model", ["BiasedMF", "BPR", "GRU4Rec"])
def test_a_run_can_filter_by_the_event_which_is_no_feature(model):
    rows = planted_ratings().assign(event_type=["purchase", "purchase", "view"] * 200)
    from_dataframe(rows, "shop")
    run = prepare(model, "shop", val_interval={"event": ["purchase"]})
    bought = rows[rows.event_type == "purchase"]
    assert {*raw_pairs(run.train.dataset)} < {*zip(bought.user_id, bought.item_id, strict=True)}
    assert "event" not in run.train.dataset.inter_feat
    with pytest.raises(
        DataError, match=r"No rows of shop are left after val_interval=\{'event': \['buy'\]\}"
    ):
        prepare(model, "shop", val_interval={"event": ["buy"]})


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("user,item,rating\n" + "a,b,\n" * 4 + "a,c,5\n", "--rating_column=none"),
        ("user,item,rating\n" + ("a,b,\n" * 5 + "a,c,5\n") * 400, "--rating_column=none"),
        ("user,item,Time\na,b,Weekday\na,c,Weekend\nb,c,Weekday\n", "--time_column=none"),
    ],
    ids=["ratings", "many ratings", "times"],
)
def test_a_column_that_is_mostly_bad_is_to_be_left_out(capsys, text, advice):
    assert convert(text) == 1
    assert advice in (said := capsys.readouterr().err)
    assert "--skip_bad_rows" not in said
    convert(text, "--skip_bad_rows")
    assert advice in "".join(capsys.readouterr())


def test_a_console_that_is_not_utf_8_shows_what_it_can():
    Path("in.csv").write_text("user,item,评论\na,b,c\n", "utf-8")
    command = "import sys; from recbole_ext.cli import main; sys.exit(main())"
    finished = subprocess.run(
        [sys.executable, "-c", command, "convert", "table", "in.csv", "--name=shop"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert (finished.returncode, b"\\u8bc4" in finished.stdout) == (0, True)
