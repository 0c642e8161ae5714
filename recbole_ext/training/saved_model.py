"""From a trained model to the contents of its folder, and back."""

import json
from contextlib import nullcontext
from copy import copy
from hashlib import sha256
from logging import getLogger
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import torch
from torch import Tensor

from recbole_ext.common.arrays import under
from recbole_ext.common.errors import DataError, RecboleExtError, SettingError
from recbole_ext.common.json_values import jsonable
from recbole_ext.common.random_state import own_random_state
from recbole_ext.data.datasets.snapshot import snapshot
from recbole_ext.data.datasets.stored import StoredDataset
from recbole_ext.models import condensed, properties, registry
from recbole_ext.models.base import Model, Scoring, freeze, frozen, scoring
from recbole_ext.models.blend.choice import label_of
from recbole_ext.models.blend.stored import MIX
from recbole_ext.models.recbole_serving import RecBoleScorer, scorer_for
from recbole_ext.models.serving import Scorer
from recbole_ext.ranking.mix import Mix
from recbole_ext.runtime.folder import FORMAT_VERSION, WEIGHTS, damaged, failing_as, find
from recbole_ext.training import answers, model_folder
from recbole_ext.training.model_folder import Contents
from recbole_ext.version import VERSION

from recbole.config import Config
from recbole.utils import get_model

TRAINED = "trained."
_TENSOR, _ARRAY = "other_tensors.", "other_arrays."
# With these, RecBole's constructors would open a pickle.
_NO_PRETRAINING = {"use_pretrain": False, "pre_model_path": None}


@scoring(Scoring.ALONE)
def contents_of(model: Any, config: Config, parts: list[Any], **about: Any) -> Contents | None:
    """None, and a warning, if the model could not be built again from them. `about` joins the manifest."""
    is_own = not registry.is_built_in(config.model_class)
    if isinstance(model, Model) and not is_own:
        return _contents(model, config, parts, about)
    try:
        contents = _contents(model, config, parts, about)
        with torch.backends.cudnn.flags(enabled=False) if config["device"].type == "cuda" else nullcontext():
            # cuDNN multiplies in TF32, which is too coarse to agree with the CPU.
            restored = _check_restored(model, config, contents)
        if is_own:
            contents.tensors.update(answers.answers_of(restored))
            if not answers.are_as_stored(restored, contents):
                raise DataError("its lists change from one call to the next")
    except Exception as error:  # Its constructor may need anything of the run.
        cause = str(error) if isinstance(error, RecboleExtError) else repr(error)
        remedy = (
            "Keep what it learns in parameters or buffers, let predict draw nothing at random, and read "
            "only the config and the training rows in __init__."
            if is_own
            else "Use its checkpoint instead."
        )
        getLogger().warning(
            f"{config['model']} gets no saved model, because it could not be built again from one "
            f"({' '.join(cause.split())[:200]}). {remedy}"
        )
        return None
    return contents


def _contents(model: Any, config: Config, parts: list[Any], about: dict[str, Any]) -> Contents:
    is_own = not registry.is_built_in(config.model_class)
    short = None if is_own or isinstance(model, Model) else condensed.of(model, parts[0])
    is_foreign = is_own or not (short or isinstance(model, Model))
    facts, tensors = snapshot(parts, is_foreign or bool(getattr(model, "field_names", None)))
    tensors |= weights_of(short or model)
    if hasattr(model, "added_blend"):
        tensors |= model.added_blend.state_dict(prefix=WEIGHTS + MIX)
    if isinstance(model, Model):
        with frozen(model.eval()):
            tensors |= {WEIGHTS + name: tensor for name, tensor in model.served_weights().items()}
    if short:
        # A refit may start from these.
        tensors |= {TRAINED + name: weight for name, weight in model.named_parameters()}
    others: dict[str, Any] = {}
    for name, value in model.other_parameter().items() if is_foreign else ():
        if isinstance(value, Tensor | np.ndarray):
            tensors[(_TENSOR if isinstance(value, Tensor) else _ARRAY) + name] = torch.as_tensor(value)
        elif isinstance(value, str | int | float):
            others[name] = value
        elif isinstance(value, torch.nn.Module) and not is_own:
            tensors |= _loose_tables(name, value)
    manifest = {
        "format_version": FORMAT_VERSION,
        "written_by": VERSION,
        "label": label_of(config),
        "config": jsonable(config.final_config_dict),
        "data": jsonable(facts) if is_foreign else facts,
        "model": model.stored_facts() if isinstance(model, Model) else {},
        "is_own_class": is_own,
        "form": short and type(short).__name__,
        "other_parameters": others,
        "origin": "run",
        "updates": [],
        "best_epoch": None,
    }
    contents = clone_contiguous(Contents(manifest | about, tensors))
    return Contents(contents.manifest | {"training": _name_of_training(contents)}, contents.tensors)


def _name_of_training(contents: Contents) -> str:
    """Updates keep it, so it tells whether two models come from one training."""
    sums = [
        crc32(tensor.view(-1).view(torch.uint8).numpy().data)
        for tensor in contents.tensors.values()
        if tensor.numel()
    ]
    return sha256(json.dumps([contents.manifest, sums]).encode()).hexdigest()[:16]


def weights_of(model: torch.nn.Module) -> dict[str, Tensor]:
    return {WEIGHTS + name: tensor for name, tensor in model.state_dict().items()}


def clone_contiguous(contents: Contents) -> Contents:
    """With tensors that share no memory, as safetensors wants them."""
    layout = torch.contiguous_format
    tensors = {
        name: each.detach().cpu().clone(memory_format=layout) for name, each in contents.tensors.items()
    }
    return Contents(contents.manifest, tensors)


def _loose_tables(name: str, layer: torch.nn.Module) -> dict[str, Tensor]:
    """RecBole's layers for sequences of features keep their tables in plain dicts and lists."""

    def tables_in(path: str, value: Any) -> dict[str, Tensor]:
        if isinstance(value, torch.nn.Module):
            return {f"{path}.{key}": weight for key, weight in value.named_parameters()}
        if not isinstance(value, dict | list):
            return {}
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: found for at, item in pairs for key, found in tables_in(f"{path}.{at}", item).items()}

    return tables_in(f"loose.{name}", {key: item for key, item in vars(layer).items() if key[0] != "_"})


@torch.no_grad()
def _check_restored(model: Any, config: Config, contents: Contents) -> Scorer:
    is_own = contents.manifest["is_own_class"]
    if is_own and registry.OWN_MODELS.get(config["model"]) is not config.model_class:
        raise SettingError("its name belongs to another class")
    restored, data = build(Contents(json.loads(json.dumps(contents.manifest)), contents.tensors))
    rebuilt = scorer_for(restored, data, with_blend=False)
    rows = answers.rows_to_ask(rebuilt)
    scores, original = rebuilt.predict(rows), _OnItsDevice(model.eval(), config["device"])
    trained = copy(rebuilt) if isinstance(model, Model) else RecBoleScorer(original, data)
    trained.model = original
    if not torch.allclose(scores.float(), trained.predict(rows).float(), rtol=1e-2, atol=1e-3):
        raise DataError("it gave other scores")
    return scorer_for(restored, data)


class _OnItsDevice:
    """Lets a scorer ask a model that may be on a GPU."""

    def __init__(self, model: Any, device: torch.device) -> None:
        self._model, self._device = model, device

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._model, name)
        return (lambda rows: found(rows.to(self._device)).cpu()) if "predict" in name else found


def restore(folder: Path) -> tuple[Contents, Any, StoredDataset]:
    """The model is on the CPU. `folder` may also be the run's."""
    folder = find(folder)
    contents = model_folder.read(folder)
    with failing_as(*damaged(folder)):
        name, is_own = str(contents.manifest["config"]["model"]), contents.manifest["is_own_class"]
    check_registered(contents, f"The saved model in {folder}")
    changed = (
        f"{folder} does not fit the class {name}",
        "Register the class as it was trained, or train again.",
    )
    with failing_as(*(changed if is_own else damaged(folder))):
        return contents, *build(contents)


def check_registered(contents: Contents, holder: str) -> None:
    name = contents.manifest["config"]["model"]
    if contents.manifest["is_own_class"] and name not in registry.OWN_MODELS:
        raise registry.not_registered(name, holder)


def stored_config(settings: dict[str, Any]) -> Config:
    """RecBole's constructor would read sys.argv, evaluate text, and look for the data."""
    config = object.__new__(Config)
    config.final_config_dict = settings | {"device": torch.device("cpu")}
    config.model_class = get_model(config["model"])
    properties.complete_stored(config.model_class, config.final_config_dict)
    return config


def build(contents: Contents, grows: bool = False) -> tuple[Any, StoredDataset]:
    """With `grows`, the data have more users or items than the weights, which are padded."""
    manifest, tensors = contents
    config = stored_config(manifest["config"])
    config.fitted_to = None
    if not manifest["is_own_class"]:
        config.final_config_dict |= {key: off for key, off in _NO_PRETRAINING.items() if key in config}
    dataset = StoredDataset.restore(config, manifest["data"], tensors)
    dataset.model_facts, dataset.format_version = manifest["model"], manifest["format_version"]
    dataset.weights = weights = under(WEIGHTS, tensors)
    is_ours = issubclass(config.model_class, Model) or config["all_positions"]
    # The first weights are drawn at random, and the caller's stream should not feel it.
    with own_random_state():
        if manifest["form"]:
            model = condensed.FORMS[manifest["form"]]()
        else:
            model = config.model_class(config, dataset if is_ours else dataset.of_trained_users())
    del dataset.weights
    if f"{MIX}model_weight" in weights:
        model.added_blend = Mix()
    model.load_state_dict(_padded(weights, model) if grows else weights)
    if not manifest["form"]:
        _load_others(model, contents)
    freeze(model)
    return model.eval().requires_grad_(False), dataset


@torch.no_grad()
def _load_others(model: Any, contents: Contents) -> None:
    manifest, tensors = contents
    for name, layer in model.named_children() if under("loose.", tensors) else ():
        for key, table in _loose_tables(name, layer).items():
            table.copy_(tensors.get(key, table)).requires_grad_(False)
    arrays = {name: tensor.numpy() for name, tensor in under(_ARRAY, tensors).items()}
    model.load_other_parameter(manifest["other_parameters"] | under(_TENSOR, tensors) | arrays)


def _padded(weights: dict[str, Tensor], model: torch.nn.Module) -> dict[str, Tensor]:
    """The new rows of a parameter are zero, and those of a buffer are as the constructor made them."""
    padded, parameters = dict(weights), dict(model.named_parameters(remove_duplicate=False))
    for name, new in model.state_dict().items():
        old = weights[name]
        if old.dim() == new.dim() and old.shape != new.shape and np.all(np.less_equal(old.shape, new.shape)):
            padded[name] = torch.zeros_like(new) if name in parameters else new.clone()
            padded[name][tuple(map(slice, old.shape))] = old
    return padded
