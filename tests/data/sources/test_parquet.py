"""Parquet as databases and Spark write it."""

import io
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow.parquet import write_table
from reading import convert, write, written, zipped

from recbole_ext import from_dataframe

ID = "123e4567-e89b-12d3-a456-426614174000"


def parquet(options=None, **columns):
    write_table(pa.table(columns), packed := io.BytesIO(), **options or {})
    return packed.getvalue()


@pytest.mark.parametrize("source", ["file", "frame"])
@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array([Decimal("101.00"), Decimal("100.00"), Decimal("1.50")]), ["101", "100", "1.5"]),
        (pa.array([Decimal(0), Decimal(10)], pa.decimal128(38, 18)), ["0", "10"]),
        (pa.array([Decimal(10**35 + 1)]), [str(10**35 + 1)]),
        (pa.array([b"u1", "é".encode()]), ["u1", "é"]),
        (pa.array([b"ab", b"\xab\x00"]), ["6162", "ab00"]),
        (pa.array([b"\x00\x01", b"\x00\x02"]).dictionary_encode(), ["0001", "0002"]),
        (pa.array([UUID(ID).bytes], pa.binary(16)), [ID]),
    ],
)
def test_ids_of_any_type(ids, expected, source):
    write({"in.parquet": parquet(user=ids, item=["a"] * len(ids))})
    if source == "frame":
        from_dataframe(pd.read_parquet("in.parquet"), "shop")
    else:
        assert convert("in.parquet") == 0
    assert written() == [f"{each},a" for each in expected]


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_texts_in_any_encoding(encoding):
    options = {"use_dictionary": False, "column_encoding": encoding, "row_group_size": 2}
    write({"in.parquet": parquet(options, user=["a", "b", "c"], item=[["x"], [], ["y", "z"]])})
    assert convert("in.parquet") == 0
    assert written() == ["a,x", "c,y", "c,z"]


SPARK = {
    "_SUCCESS": "",
    "._SUCCESS.crc": "crc",
    "_temporary/0/part-00009.parquet": parquet(user=["stale"], item=["z"]),
    "y=24/m=1/d=2/event=add%20on/.part-00000.snappy.parquet.crc": "crc",
    "y=24/m=1/d=2/event=add%20on/part-00000.snappy.parquet": parquet(user=["a"], item=["x"]),
    "y=24/m=1/d=10/event=view/part-00000.snappy.parquet": parquet(item=["y"], user=["b"], later=[1]),
    "y=24/m=1/d=10/event=view/part-00001.snappy.parquet": parquet(item=[], user=[]),
}


def test_a_folder_of_parts_as_spark_writes_it():
    files = {f"in.parquet/{name}": content for name, content in SPARK.items()}
    write(files | {"in.zip": zipped(files)})
    for source in ("in.parquet", "./in.parquet/", "in.zip"):
        assert convert(source) == 0
        assert written() == ["a,x,add on", "b,y,view"]


def test_a_partition_may_hold_the_ids(capsys):
    write({"in/user=007/000000_0": parquet(item=["x"]), "items/item=x/a.parquet": parquet(brand=["Ace"])})
    assert convert("in", "--items=items") == 0
    assert (written(), written("item")) == (["007,x"], ["x,Ace"])
    write({"in/user=__HIVE_DEFAULT_PARTITION__/000000_0": parquet(item=["y"])})
    assert convert("in") == 1
    assert "000000_0, row 1: user is blank" in capsys.readouterr().err


def test_parts_may_be_csv_files():
    write({"in/part-0.csv": "user,item\na,x\n", "in/part-1.csv": "", "in/part-2.csv": "user,item\nb,y\n"})
    assert convert("in") == 0
    assert written() == ["a,x", "b,y"]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"in/items.parquet": parquet(item=["x"], brand=["Ace"])}, "have different columns"),
        ({"in/_delta_log/0.json": "{}"}, "may hold deleted rows"),
        ({"in/more.csv": "user,item\na,y\n"}, "must hold one table"),
        ({"in/part-1.parquet": "PAR1"}, f"{Path('in/part-1.parquet')} is not a whole Parquet file"),
    ],
)
def test_a_folder_that_is_not_one_table_is_refused(capsys, other, cause):
    write({"in/events.parquet": parquet(user=["a"], item=["x"])} | other)
    assert convert("in") == 1
    assert cause in capsys.readouterr().err
