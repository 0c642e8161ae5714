"""Ids and text survive conversion and loading."""

import csv
import json
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recbole_ext import from_dataframe
from recbole_ext.cli import main

from recbole.config import Config
from recbole.data import create_dataset

AWKWARD = st.sampled_from(
    ["NA", "null", "nan", "None", "007", "7", "7.0", "[PAD]", '"', '""', "#", "\\", "=1+1"]
)
SIGNS = st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("\"',;|\t\n\r \u2028\x85\x1a")
IDS = AWKWARD | st.text(SIGNS, min_size=1).map(lambda text: " ".join(text.split())).filter(bool)
ROWS = st.lists(st.tuples(IDS, IDS, st.integers(1, 5), AWKWARD | st.text(SIGNS)), min_size=1, max_size=8)
FIELDS = ["user_id", "item_id", "rating", "review"]


@pytest.mark.parametrize("kind", ["csv", "tsv", "jsonl", "parquet", "frame"])
@settings(
    max_examples=25, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(rows=ROWS)
@pytest.mark.slow
def test_ids_and_words_survive(kind, rows):
    frame = pd.DataFrame(rows, columns=FIELDS)
    with TemporaryDirectory() as folder:
        path = f"{folder}/in.{kind}"
        with open(path, "w", encoding="utf-8", newline="") as file:
            if kind == "jsonl":
                file.writelines(json.dumps(dict(zip(FIELDS, row, strict=True))) + "\n" for row in rows)
            else:
                csv.writer(file, "excel" if kind == "csv" else "excel-tab").writerows([FIELDS, *rows])
        if kind == "parquet":
            frame.to_parquet(path)
        if kind == "frame":
            from_dataframe(frame, "shop", folder)
        else:
            assert main(["convert", "table", path, "--name=shop", f"--out={folder}"]) == 0
        loaded = create_dataset(
            Config("HARMF", "shop", config_dict={"data_path": folder, "clean_rows": False})
        )
    for field in FIELDS[:2]:
        ids = frame[field].replace("7.0", "7").tolist()
        assert loaded.id2token(field, loaded.inter_feat[field].to_numpy()).tolist() == ids
        assert loaded.num(field) == 1 + len(set(ids))
    assert loaded.inter_feat["rating"].tolist() == frame.rating.tolist()
    assert [review.split() for review in loaded.reviews] == [review.split() for review in frame.review]
