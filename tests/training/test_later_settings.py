"""What was stored before a setting existed behaves as it did."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from support import REPOSITORY, fit, predictions, prepare, run_with_results

from recbole_ext import DataError, load, refit
from recbole_ext.common import shipped
from recbole_ext.experiments.identity import run_key
from recbole_ext.models import properties
from recbole_ext.models.registry import MODELS
from recbole_ext.models.tammf.model import TAMMF, TAMMFSettings

from recbole.config import Config
from recbole.quick_start import load_data_and_model

STORED = REPOSITORY / "tests/stored"


@pytest.fixture
def later_settings(monkeypatch):
    """TAMMF gains `louder`, which changes its behaviour, and `harmless`, which does not."""

    class Settings(TAMMFSettings):
        louder: bool
        harmless: int

    def read(kind, name, *more, read=shipped.read):
        found = read(kind, name, *more)
        added = {"louder": True, "harmless": 7, "legacy_defaults": {"louder": False}}
        return shipped.merge(found, added) if name == "TAMMF" else found

    monkeypatch.setattr(TAMMF, "settings_class", Settings)
    monkeypatch.setattr(shipped, "read", read)


def test_a_saved_model_takes_the_value_that_gives_its_old_behaviour(later_settings):
    settings = load(STORED / "models-v1/TAMMF")._network.scorer.model.settings
    assert (settings.louder, settings.harmless) == (False, 7)


def test_a_checkpoint_does_too_when_it_is_loaded_or_resumed(later_settings):
    shutil.copytree(STORED / "v1", ".", dirs_exist_ok=True)
    config, model, *_ = load_data_and_model("TAMMF.pth")
    assert (model.settings.louder, model.settings.harmless) == (False, 7)
    given = config.variable_config_dict
    assert prepare("TAMMF", **given).model.settings.louder
    assert not prepare("TAMMF", **given, resume="TAMMF.pth").model.settings.louder


def test_a_resumed_run_keeps_the_preset_that_it_began_with(toy, monkeypatch):
    stopped = fit("PMF", preset="paper", epochs=1).trainer.saved_model_file
    monkeypatch.setattr(properties, "presets", lambda *_: {"paper": {"embedding_size": 7, "epochs": 9}})
    assert prepare("PMF", preset="paper").config["embedding_size"] == 7
    config = Config("PMF", "toy", config_dict={"preset": "paper", "resume": stopped})
    assert (config["embedding_size"], config["epochs"]) == (50, 9)


@pytest.mark.parametrize("path", sorted(STORED.glob("v1*/*.pth")), ids=lambda path: path.stem)
def test_each_setting_that_came_after_the_first_release_has_a_legacy_value(path, monkeypatch):
    monkeypatch.setattr(properties, "complete_stored", lambda model, stored: None)
    stored = torch.load(path, weights_only=False)["config"].final_config_dict
    if model := MODELS.get(path.stem):
        assert (
            model.settings_class.model_fields.keys() - stored.keys()
            <= properties.legacy_defaults(model).keys()
        )


@pytest.mark.parametrize("model", ["BiasedMF", "SASRec"])
def test_a_run_from_before_rows_were_cleaned_resumes_on_all_its_rows(model):
    shutil.copytree(STORED / "v1-copies", ".", dirs_exist_ok=True)
    given = torch.load(f"{model}.pth", weights_only=False)["config"].variable_config_dict | {"epochs": 3}
    resumed = fit(model, **given, resume=f"{model}.pth")
    assert rows_in(resumed) == 90 > rows_in(prepare(model, **given))
    assert load_data_and_model(resumed.trainer.saved_model_file)[0]["clean_rows"] in (False, None)


@pytest.mark.parametrize("model", ["BiasedMF", "SASRec"])
def test_a_checkpoint_from_before_rows_were_cleaned_scores_the_same_rows(model):
    shutil.copytree(STORED / "v1-copies", ".", dirs_exist_ok=True)
    config, loaded, *_, test = load_data_and_model(f"{model}.pth")
    expected = json.loads(Path("predictions.json").read_text())[model]
    assert predictions(loaded, test).tolist() == pytest.approx(expected, abs=1e-5)
    with pytest.raises(DataError, match="with clean_rows=False"):
        prepare(model, **config.variable_config_dict).trainer.resume_checkpoint(f"{model}.pth")


@pytest.mark.parametrize("clean_rows", [True, False])
def test_a_kept_run_from_before_rows_were_cleaned_is_not_reused(toy, clean_rows):
    """Even on the same rows, its metrics of whole lists would differ."""
    config = Config("Pop", "toy", config_dict={"protocol": "top-n", "clean_rows": clean_rows})
    key = run_key(config)
    del config.final_config_dict["clean_rows"]
    assert run_key(config) != key


def test_a_refit_cleans_the_rows_only_if_its_run_did():
    shutil.copytree(STORED / "v1-copies", ".", dirs_exist_ok=True)
    refit("run", "old")
    assert fingerprint_in("old") == json.loads(Path("refit.json").read_text())["split_fingerprint"]
    run_with_results("Bias")
    refit("out", "new")
    assert fingerprint_in("new") != fingerprint_in("old")


def rows_in(run):
    return sum(len(getattr(part, "split_rows", part)) for part in run.parts)


def fingerprint_in(folder):
    return json.loads(Path(folder, "results.json").read_text())["split_fingerprint"]
