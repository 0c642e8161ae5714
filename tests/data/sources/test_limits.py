"""Small files that would unpack without end are refused, within a cap on memory and time."""

import bz2
import gzip
import io
import json
import lzma
import os
import random
import subprocess
import sys
import tarfile
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow.parquet import write_table
from reading import convert, workbook, write, written, zipped
from support import prepare, write_dataset

from recbole_ext import DataError

HEADER, MILLION = b"user,item\n", 10**6
EXPANDS, LONG, WIDE = "times its own size", "limit of 10,000,000", "the limit is 20,000"
CAPPED = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from recbole_ext.cli import main
errors = {}
for file in sys.argv[1:]:
    with contextlib.redirect_stderr(io.StringIO()) as error, contextlib.redirect_stdout(io.StringIO()):
        main(["convert", "table", file, "--name=shop", "--overwrite", "--skip_bad_rows"])
    errors[file] = error.getvalue()
print(json.dumps(errors))
"""


def packed(piece, times, pack=gzip.compress, start=HEADER):
    """These formats allow one stream to follow another, so the whole is never in memory."""
    return pack(start) + pack(piece * (MILLION // len(piece))) * times


def tarred(content):
    entry = tarfile.TarInfo("in.csv")
    entry.size = 2000 * MILLION
    return packed(content, 2000, start=entry.tobuf())


def parquet(review, **options):
    rows = len(review)
    table = pa.table({"user": np.ones(rows, "int8"), "item": np.ones(rows, "int8"), "review": review})
    write_table(table, file := io.BytesIO(), compression="zstd", store_schema=False, **options)
    return file.getvalue()


def repeated(length, times):
    return pa.DictionaryArray.from_arrays(np.zeros(times, "int32"), ["a" * length])


@cache
def noise():
    """It keeps a file within the limit on expansion, so that another limit must catch it."""
    return random.Random(0).randbytes(200_000).hex()


def sheet(edits):
    return workbook([["user", "item"], ["a", 77]], edits=edits)


CASES = {
    "record.csv.gz": (lambda: packed(b"a", 4000), EXPANDS),
    "blank.csv.gz": (lambda: packed(b"\n", 4000), EXPANDS),
    "rows.csv.gz": (lambda: packed(b"a,b\n", 4000), EXPANDS),
    "blank.jsonl.gz": (lambda: packed(b"\n", 45, start=b""), "mostly empty lines"),
    "commas.csv.gz": (lambda: packed(b",\r\n", 45), "mostly empty lines"),
    "cells.csv.gz": (lambda: packed(b'"a long cell\n",', 45), LONG),
    "record.parquet.gz": (lambda: packed(b"a", 4000), EXPANDS),
    "record.csv.bz2": (lambda: packed(b"a", 4000, bz2.compress), "Unpack it first"),
    "record.csv.xz": (lambda: packed(b"a", 4000, lzma.compress), "Unpack it first"),
    "blank.zip": (lambda: zipped({"in.csv": HEADER + b"\n" * 60 * MILLION}), EXPANDS),
    "blank.tar.gz": (lambda: tarred(b"\n"), EXPANDS),
    "wide.csv": (
        lambda: "user,item," + ",".join(f"c{n}" for n in range(20_002)),
        f"20,004 columns, and {WIDE}",
    ),
    "wide.jsonl": (lambda: json.dumps(dict.fromkeys(range(20_001), 1)), WIDE),
    "texts.parquet": (lambda: parquet(repeated(MILLION, 20_000), write_statistics=False), EXPANDS),
    "lists.parquet": (
        lambda: parquet(
            pa.ListArray.from_arrays([0, 0, 20_000], repeated(MILLION, 20_000)), write_statistics=False
        ),
        LONG,
    ),
    "cell.parquet": (lambda: parquet(["a", "a" * 11 * MILLION]), LONG),
    "rows.parquet": (lambda: parquet(np.ones(10 * MILLION, "int8")), EXPANDS),
    "packed.xlsx": (lambda: sheet({"<v>77": "<v>" + "7" * 60 * MILLION}), EXPANDS),
    "cell.xlsx": (lambda: sheet({"<v>77": "<v>" + noise() + "7" * 12 * MILLION}), LONG),
    "cells.xlsx": (lambda: sheet({'<row r="2">': '<row r="2">' + "<c/>" * 10 * MILLION}), LONG),
    "wide.xlsx": (lambda: sheet({'<row r="2">': '<row r="2">' + "<c/>" * 20_000}), WIDE),
    "row.xlsx": (lambda: sheet({'<row r="2"': '<row r="2000000000"'}), "the limit is 2,000,000"),
}


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    write({folder / name: make() for name, (make, _) in CASES.items()})
    finished = subprocess.run(
        [sys.executable, "-c", CAPPED, *CASES],
        cwd=folder,
        # Arrow's own allocator reserves far more than it uses, and so does each thread.
        env=os.environ
        | {"ARROW_DEFAULT_MEMORY_POOL": "system", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory is Linux's.")
def test_each_file_past_a_limit_is_refused_by_that_limit(errors):
    wrong = {
        name: error for name, error in errors.items() if name not in error or CASES[name][1] not in error
    }
    assert not wrong


def test_what_users_bring_is_within_the_limits():
    review = "word " * 200_000
    saved_sheet = f"user,item,review\na,b,{review}\n" + ",,\n" * 2**20
    write({"in.zip": zipped({"in.csv": saved_sheet}, zipfile.ZIP_BZIP2), "in.parquet": parquet([review] * 3)})
    for file in ("in.zip", "in.parquet"):
        assert convert(file) == 0
        assert written()[0].endswith(f",{review.strip()}")


def test_a_line_of_an_atomic_file_has_the_same_limit(toy):
    with Path(write_dataset(toy)).open("a") as file:
        file.write("a" * 12 * MILLION)
    with pytest.raises(DataError, match=LONG):
        prepare("Bias")
