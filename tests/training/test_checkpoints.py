import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from support import REPOSITORY, fit, predictions, prepare, write_dataset

from recbole_ext import DataError

from recbole.quick_start import load_data_and_model
from recbole.trainer import Trainer

# Written by the release that introduced each format. Never write them again.
STORED = sorted((REPOSITORY / "tests/stored").glob("v*/*.pth"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_checkpoint_predicts_as_it_did_and_resumes(path):
    shutil.copytree(path.parent, ".", dirs_exist_ok=True)
    config, model, _, train, valid, test = load_data_and_model(path.name)
    expected = json.loads(Path("predictions.json").read_text())[path.stem]
    assert predictions(model, test).tolist() == pytest.approx(expected, abs=1e-4)

    config["epochs"] += 1
    trainer = Trainer(config, model)
    trainer.resume_checkpoint(path.name)
    best_before = trainer.best_valid_score
    best = trainer.fit(train, valid)[0]
    assert best >= best_before if config["valid_metric_bigger"] else best <= best_before


def test_a_checkpoint_of_a_newer_format_is_refused(toy):
    path = fit("Bias").trainer.saved_model_file
    checkpoint = torch.load(path, weights_only=False)
    checkpoint["other_parameter"]["format_version"] += 1
    torch.save(checkpoint, path)
    with pytest.raises(DataError, match="newer recbole-ext"):
        load_data_and_model(path)


@pytest.mark.parametrize("model", ["BiasedMF", "FM"])
@pytest.mark.parametrize(
    "change",
    [
        lambda rows: pd.concat([rows, rows[:1].assign(user_id="new")]),
        lambda rows: rows.sort_values("timestamp"),
    ],
    ids=["one more row", "another order"],
)
def test_a_checkpoint_is_refused_once_its_data_have_changed(toy, model, change):
    # Under a split by time, another order keeps the rows of each part but numbers the ids anew.
    write_dataset(toy := toy.assign(timestamp=toy.timestamp * 1000 + toy.index))
    path = fit(model, protocol="rating-temporal", epochs=1).trainer.saved_model_file
    write_dataset(change(toy))
    run = prepare(model, protocol="rating-temporal")
    for use in (
        load_data_and_model,
        run.trainer.resume_checkpoint,
        lambda path: run.trainer.evaluate(run.test, model_file=path),
    ):
        with pytest.raises(DataError, match="trained on another split of toy"):
            use(path)
