"""What was stored before a setting existed behaves as it did."""

import shutil

import pytest
import torch
from support import REPOSITORY, fit, prepare

from recbole_ext import load, shipped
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
    settings = load(STORED / "models-v1/TAMMF")._model.settings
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
