"""Random tables read back as they were written, and damaged files give a refusal."""

import csv
import gzip
import io
import json
import random
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from reading import workbook, write, zipped

from recbole_ext import DataError
from recbole_ext.data.sources.options import FileOptions
from recbole_ext.data.sources.user_tables import read_interactions

WORDS = [
    "User",
    "Product",
    "item",
    "ID",
    "NA",
    "007",
    "7",
    "u1",
    "a b",
    "a,b",
    "a;b",
    "a|b",
    'a"b',
    "é",
    "a\nb",
    "[]",
]
ENDINGS = ["csv", "tsv", "csv.gz", "zip", "jsonl", "parquet", "xlsx"]


def random_table(draw):
    names = ["user_id", "item_id", *draw.sample(["kind", "note", "Shop Name"], draw.randrange(4))]
    draw.shuffle(names)
    return names, [[draw.choice(WORDS) for _ in names] for _ in range(draw.randint(1, 8))]


def saved(names, rows, ending, draw):
    if ending == "jsonl":
        return "\n".join(json.dumps(dict(zip(names, row, strict=True))) for row in rows).encode()
    if ending == "parquet":
        return pd.DataFrame(rows, columns=names).to_parquet(row_group_size=draw.randint(1, 8))
    above = draw.choice([[], [["Sales by user and item"]], [["Exported", "2024-03-01"], []]])
    if ending == "xlsx":
        return workbook([*above, names, *rows])
    csv.writer(
        text := io.StringIO(),
        delimiter="\t" if ending == "tsv" else draw.choice(",;|"),
        lineterminator="\r\n",
        quoting=draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows([*above, names, *rows])
    content = text.getvalue().encode(draw.choice(["utf-8", "utf-8-sig"]))
    return {"csv.gz": gzip.compress(content, mtime=0), "zip": zipped({"in.csv": content})}.get(
        ending, content
    )


def read(content, ending):
    write({f"in.{ending}": content})
    table, bad = read_interactions(Path(f"in.{ending}"), FileOptions()), []
    rows = [list(cells) for _, cells in table.rows(table.columns, lambda *problem: bad.append(problem))]
    return table.columns, rows, bad


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_table_reads_back_as_it_was_written(ending):
    for seed in range(25):
        names, rows = random_table(draw := random.Random(seed))
        assert read(saved(names, rows, ending, draw), ending) == (names, rows, []), seed


@pytest.mark.parametrize("ending", ["csv", "tsv"])
def test_no_row_takes_the_place_of_a_header_with_other_names(ending):
    for seed in range(100):
        names, rows = random_table(draw := random.Random(seed))
        names = [name.replace("user_id", "actor").replace("item_id", "target") for name in names]
        # With no further column, `User,Product` below one other line is a header below a title.
        if names[2:]:
            assert read(saved(names, rows, ending, draw), ending)[0] == names, seed


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_damaged_file_is_read_or_refused(ending):
    content = saved(*random_table(draw := random.Random(0)), ending, draw)
    for _ in range(60):
        place = draw.randrange(len(content))
        damaged = content[:place] + draw.choice([b"", draw.randbytes(1) + content[place + 1 :]])
        with suppress(DataError):
            read(damaged, ending)
