"""The folder `model/`: a JSON file, and the tensors that it names by their hash."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from logging import getLogger
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from recbole_ext.data.datasets.snapshot import snapshot
from recbole_ext.data.datasets.stored import PART, TEST, StoredDataset, tensors_under
from recbole_ext.errors import DataError, RecboleExtError, SettingError
from recbole_ext.files import settle
from recbole_ext.json_values import jsonable
from recbole_ext.models import properties, registry
from recbole_ext.models.base import Model, freeze
from recbole_ext.models.recbole_serving import scorer_for
from recbole_ext.version import VERSION

from recbole.config import Config
from recbole.utils import get_model

FORMAT_VERSION = 2

_MANIFEST, _TENSORS = "model.json", "tensors-{}.safetensors"
FILES = (_MANIFEST, _TENSORS.format("*"))
_WEIGHTS, _TENSOR, _ARRAY = "weights.", "other_tensors.", "other_arrays."
_ROWS_CHECKED = 64


def save(folder: Path, model: Any, config: Config, parts: list[Any]) -> None:
    """Write the model into a new folder, if it is of a kind that can be saved."""
    is_own = not registry.is_built_in(config.model_class)
    if not is_own and not isinstance(model, Model):
        return
    if not is_own:
        _write(folder, *_contents(model, config, parts, is_own))
    else:
        try:
            contents = _contents(model, config, parts, is_own)
            _check_restored(model, config, *contents)
        except Exception as error:  # A user's constructor may need anything of the run.
            cause = str(error) if isinstance(error, RecboleExtError) else repr(error)
            getLogger().warning(
                f"{config['model']} gets no saved model, because it could not be built again from one "
                f"({' '.join(cause.split())[:200]}). Keep what it learns in parameters or buffers, let "
                "predict draw nothing at random, and read only the config and the training rows in __init__."
            )
        else:
            _write(folder, *contents)


def _contents(
    model: Any, config: Config, parts: list[Any], is_own: bool
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    facts, tensors = snapshot(parts, is_own or bool(getattr(model, "field_names", None)))
    tensors |= {_WEIGHTS + name: tensor for name, tensor in model.state_dict().items()}
    others: dict[str, Any] = {}
    for name, value in model.other_parameter().items() if is_own else ():
        if isinstance(value, Tensor | np.ndarray):
            tensors[(_TENSOR if isinstance(value, Tensor) else _ARRAY) + name] = torch.as_tensor(value)
        elif isinstance(value, str | int | float):
            others[name] = value
    manifest = {
        "format_version": FORMAT_VERSION,
        "written_by": VERSION,
        "config": jsonable(config.final_config_dict),
        "data": jsonable(facts) if is_own else facts,
        "model": model.stored_facts() if isinstance(model, Model) else {},
        "is_own_class": is_own,
        "other_parameters": others,
    }
    layout = torch.contiguous_format
    return manifest, {
        name: tensor.detach().cpu().clone(memory_format=layout) for name, tensor in tensors.items()
    }


@torch.no_grad()
def _check_restored(model: Any, config: Config, manifest: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    if registry.OWN_MODELS.get(config["model"]) is not config.model_class:
        raise SettingError("its name belongs to another class")
    restored, data = _build(json.loads(json.dumps(manifest)), tensors)
    events = (data.events[PART] == TEST).nonzero().squeeze(1)[:_ROWS_CHECKED]
    scorer = scorer_for(restored, data)
    rows = scorer.rows(data.events[data.uid_field][events], events, True)
    rows[data.iid_field] = data.events[data.iid_field][events]
    answers = scorer.predict(rows)
    scorer.model = _OnItsDevice(model.eval(), config["device"])
    if not torch.allclose(answers.float(), scorer.predict(rows).float(), rtol=1e-2, atol=1e-3):
        raise DataError("it gave other scores")


class _OnItsDevice:
    """Lets a scorer ask a model that may be on a GPU."""

    def __init__(self, model: Any, device: torch.device) -> None:
        self._model, self._device = model, device

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._model, name)
        return (lambda rows: found(rows.to(self._device)).cpu()) if "predict" in name else found


def _write(folder: Path, manifest: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Each of the two files has the hash of the other's content."""
    folder.mkdir()
    path, manifest = folder / _TENSORS.format(uuid4().hex[:8]), json.loads(json.dumps(manifest))
    try:
        save_file(tensors, path, {_MANIFEST: _hash_of_content(manifest)})
    except SafetensorError as error:
        raise OSError(f"Cannot write {path} ({error}). Is the disk full?") from None
    manifest["tensors"] = {"file": path.name, "sha256": _hash(path)}
    (folder / _MANIFEST).write_text(json.dumps(manifest), "utf-8")
    # safetensors makes its files private.
    path.chmod((folder / _MANIFEST).stat().st_mode)


def _hash_of_content(manifest: dict[str, Any]) -> str:
    """Spacing and the order of keys do not count."""
    content = {key: value for key, value in manifest.items() if key != "tensors"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def restore(folder: Path) -> tuple[Any, StoredDataset]:
    """The model, on the CPU, and its data. `folder` may also be the run's."""
    for each in (folder.absolute().parent, folder):
        settle(each)
    if not (folder / _MANIFEST).is_file() and (folder / "model").is_dir():
        folder = folder / "model"
    damaged = f"{folder / _MANIFEST} is cut short or damaged", "Copy the whole folder again."
    with _failing_as(*damaged):
        manifest = _read_manifest(folder / _MANIFEST)
        path = folder / Path(manifest["tensors"]["file"]).name
        if not path.is_file() or _hash(path) != manifest["tensors"]["sha256"]:
            raise DataError(f"{path} is missing, cut short or damaged. Copy the whole folder again.")
        with safe_open(path, "pt") as tensors:
            # Format 1 has no such hash.
            promised = (tensors.metadata() or {}).get(_MANIFEST)
        if promised and promised != _hash_of_content(manifest):
            raise DataError(
                f"{folder / _MANIFEST} was changed after it was saved, so the model could give other "
                "answers. Restore the file, or train again with the settings that you want."
            )
        name, is_own = str(manifest["config"]["model"]), manifest["is_own_class"]
    if is_own and name not in registry.OWN_MODELS:
        raise registry.not_registered(name, f"The saved model in {folder}")
    changed = (
        f"{folder} does not fit the class {name}",
        "Register the class as it was trained, or train again.",
    )
    with _failing_as(*(changed if is_own else damaged)):
        return _build(manifest, load_file(path))


@contextmanager
def _failing_as(problem: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError, ImportError) as error:
        raise DataError(f"{problem} ({' '.join(str(error).split())[:200]}). {remedy}") from error


def _read_manifest(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise DataError(
            f"There is no saved model in {path.parent}: it has no {path.name}. Name the folder `model` "
            "that a run of one of the plugin's models wrote in its --results_dir."
        )
    manifest = json.loads(path.read_bytes())
    if manifest["format_version"] > FORMAT_VERSION:
        raise DataError(
            f"{path} has format version {manifest['format_version']}, from a newer recbole-ext. "
            "Upgrade to open it."
        )
    if manifest["format_version"] == 1:
        manifest["data"] |= {"tests_new_items": False, "only_ranks": False, "has_ratings": True}
        manifest |= {"is_own_class": False, "other_parameters": {}}
        manifest["model"] = {key: manifest[key] for key in ("attributes", "vocabulary")}
        manifest["data"]["tests_next_item"] = (manifest["config"].get("protocol") or "next-item").startswith(
            "next"
        )
    return manifest


def _build(manifest: dict[str, Any], tensors: dict[str, Tensor]) -> tuple[Any, StoredDataset]:
    # RecBole's constructor would read sys.argv, evaluate text, and look for the data.
    config = object.__new__(Config)
    config.final_config_dict = manifest["config"] | {"device": torch.device("cpu")}
    config.fitted_to = None
    config.model_class = get_model(config["model"])
    properties.complete_stored(config.model_class, config.final_config_dict)
    dataset = StoredDataset.restore(config, manifest["data"], tensors)
    dataset.model_facts, dataset.format_version = manifest["model"], manifest["format_version"]
    dataset.weights = tensors_under(_WEIGHTS, tensors)
    # The first weights are drawn at random, and the caller's stream should not feel it.
    with torch.random.fork_rng(devices=[]):
        model = config.model_class(config, dataset)
    model.load_state_dict(dataset.weights)
    del dataset.weights
    arrays = {name: tensor.numpy() for name, tensor in tensors_under(_ARRAY, tensors).items()}
    model.load_other_parameter(manifest["other_parameters"] | tensors_under(_TENSOR, tensors) | arrays)
    freeze(model)
    return model.eval().requires_grad_(False), dataset


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
