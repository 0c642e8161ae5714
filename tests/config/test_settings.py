import sys
from pathlib import Path

import pytest

from recbole_ext import SettingError
from recbole_ext.common import shipped
from recbole_ext.models import properties, registry

from recbole.config import Config
from recbole.utils import get_model


def test_each_layer_overrides_the_ones_before_it(monkeypatch):
    layers = ["model", "protocol", "dataset", "preset", "file", "dict", "command"]
    # Layer n sets the keys n and after, so that each key must come from the layer of its own name.
    values = {layer: {f"key_{key}": layer for key in layers[index:]} for index, layer in enumerate(layers)}
    read = shipped.read
    monkeypatch.setattr(shipped, "read", lambda kind, *names: read(kind, *names) | values[kind])
    monkeypatch.setattr(properties, "presets", lambda *_: {"paper": values["preset"]})
    Path("mine.yaml").write_text("".join(f"{key}: {value}\n" for key, value in values["file"].items()))
    monkeypatch.setattr(sys, "argv", ["run", "--key_command=command"])
    config = Config("TAMMF", "toy", ["mine.yaml"], values["dict"] | {"preset": "paper"})
    assert [config[f"key_{layer}"] for layer in layers] == layers


def test_a_data_set_file_holds_values_by_model(monkeypatch, tmp_path):
    (tmp_path / "toy.yaml").write_text("epochs: 7\nmodels:\n  PMF:\n    epochs: 8\n")
    folder = shipped._folder
    monkeypatch.setattr(shipped, "_folder", lambda kind: tmp_path if kind == "dataset" else folder(kind))
    assert [Config(model, "toy")["epochs"] for model in ("TAMMF", "PMF", "BPR")] == [7, 8, 300]


def test_nested_settings_merge_by_key_across_files_and_dict():
    Path("a.yaml").write_text("eval_args:\n  order: TO\n")
    Path("b.yaml").write_text("eval_args:\n  group_by: user\n")
    config = Config("Bias", "toy", ["a.yaml", "b.yaml"], {"eval_args": {"split": {"LS": "valid_and_test"}}})
    assert config["eval_args"] == {
        "order": "TO",
        "group_by": "user",
        "split": {"LS": "valid_and_test"},
        "mode": {"valid": "labeled", "test": "labeled"},
    }


def test_the_callers_dict_is_left_alone():
    settings = {"epochs": "3", "train_neg_sample_args": {"sample_num": 2}}
    assert Config("BPR", "toy", config_dict=settings)["epochs"] == 3
    assert settings == {"epochs": "3", "train_neg_sample_args": {"sample_num": 2}}


@pytest.mark.parametrize("folder", ["2024/11", "1/0", "2024", "os.out", "key", Path("out")])
def test_a_path_stays_text(folder):
    assert Config("Bias", "toy", config_dict={"results_dir": folder})["results_dir"] == str(folder)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"embedding_size": 0}, "embedding_size is 0, but must be greater than 0"),
        ({"decay_weight": 1.5}, "decay_weight is 1.5, but must be less than or equal to 1"),
        ({"curve_k": float("nan")}, "curve_k is nan, but must be a finite number"),
        ({"tasks": "atention"}, "must be 'both', 'factorisation' or 'attention'"),
        ({"learning_rate": -1}, "learning_rate is -1"),
        ({"epochs": 0}, "epochs is 0"),
        ({"train_batch_size": "big"}, "or 'auto'"),
        ({"protocol": "ratng"}, "Did you mean rating"),
        ({"preset": "papers"}, "Did you mean paper"),
        ({"metrics": ["RSME"]}, "Did you mean rmse"),
        ({"protocol": "rating", "metrics": ["AUC"]}, "metrics cannot hold 'AUC'"),
        ({"protocol": "rating", "valid_metric": "MRR@10"}, "Choose from MAE, RMSE"),
        ({"eval_args": {"ordr": "TO"}}, "Did you mean order"),
        ({"eval_args": {"order": "random"}}, "must be 'RO' or 'TO'"),
        ({"eval_args": {"split": {"RS": [1, 0, 0]}}}, "leave rows for training and for testing"),
        ({"eval_args": {"split": {"RS": [0.8, 0.2]}}}, r"like \{'RS': \[0.8, 0.1, 0.1\]\}"),
        ({"protocol": "rating-temporal", "eval_args": {"order": "RO"}}, "splits by time"),
        ({"rm_dup_inter": "firts"}, "'first', 'last'"),
        ({"encoding": "utf9"}, "an encoding that Python knows"),
        ({"clip_grad_norm": 5}, "clip_grad_norm is 5"),
        ({"benchmark_filename": "train"}, "must be a valid list"),
        ({"load_col": {"inter": "user_id"}}, "must be a valid list"),
        ({"stopping_step": "abc"}, r"must be a valid number\.$"),
        ({"numerical_features": ["rating"]}, "Take it out of numerical_features"),
    ],
    ids=str,
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        Config("TAMMF", "toy", config_dict=settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("replay_weight: 2", "replay_weight is 2 in mine.yaml"),
        ("a: [", "Correct the YAML in mine.yaml"),
        ("epochs=3", "mine.yaml must hold lines of the form"),
    ],
)
def test_errors_name_the_config_file(text, message):
    Path("mine.yaml").write_text(text)
    with pytest.raises(SettingError, match=message):
        Config("TAMMF", "toy", ["mine.yaml"])


def test_an_unknown_key_gets_a_warning_with_the_nearest_name(caplog):
    Config("TAMMF", "toy", config_dict={"embeding_size": 8, "encoding": "utf-8", "wandb_project": "mine"})
    Config("FM", "toy", config_dict={"double_tower": False, "results_dir": "out"})
    (warning,) = caplog.messages
    assert "'embeding_size'. Did you mean embedding_size" in warning


@pytest.mark.parametrize("name", registry.MODELS)
def test_shipped_files_set_only_what_the_model_or_recbole_reads(name, caplog):
    known = {*registry.MODELS[name].settings_class.model_fields, "protocol", "time_unit", "encoding"}
    known |= {"held_out_share", "source_domain", "target_domain", "valid_from", "test_from", "clean_rows"}
    known |= {"folds", "targets", "exclude_seen"}
    known |= Config("BPR", "toy").final_config_dict.keys()
    for kind in ("protocol", "dataset"):
        for file in shipped.names(kind):
            assert shipped.read(kind, file, name).keys() <= known
    model = registry.MODELS[name]
    for declared in (properties.defaults(model, False), *properties.presets(model, False).values()):
        assert declared.keys() <= known


def test_a_users_subclass_starts_from_the_models_defaults():
    class Mine(get_model("TAMMF")):
        pass

    assert Config(Mine, "toy")["protocol"] == "rating"
