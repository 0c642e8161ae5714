"""The folder `model/`: a JSON file, and the tensors that it names by their hash."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from recbole_ext.data.datasets.stored import StoredDataset, snapshot
from recbole_ext.errors import DataError
from recbole_ext.files import replacing, write_text
from recbole_ext.json_values import jsonable
from recbole_ext.models.base import Model, freeze
from recbole_ext.version import VERSION

from recbole.config import Config
from recbole.utils import get_model

FORMAT_VERSION = 2

_MANIFEST, _TENSORS = "model.json", "tensors-{}.safetensors"
_WEIGHTS = "weights."


def can_save(model: torch.nn.Module) -> bool:
    """A user's subclass could not be found again by its name."""
    return isinstance(model, Model) and type(model).__module__.startswith("recbole_ext.")


def save(folder: Path, model: Any, config: Config, parts: list[Any]) -> None:
    """The manifest is replaced last, so the folder always holds a whole model."""
    facts, tensors = snapshot(parts)
    tensors |= {_WEIGHTS + name: tensor for name, tensor in model.state_dict().items()}
    folder.mkdir(exist_ok=True)
    path = folder / _TENSORS.format(uuid4().hex[:8])
    with replacing(path) as draft:
        copies = {
            name: tensor.cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in tensors.items()
        }
        try:
            save_file(copies, draft)
        except SafetensorError as error:
            raise OSError(f"Cannot write {path} ({error}). Is the disk full?") from None
    manifest = {
        "format_version": FORMAT_VERSION,
        "written_by": VERSION,
        "tensors": {"file": path.name, "sha256": _hash(path)},
        "config": jsonable(config.final_config_dict),
        "data": facts,
        "model": model.stored_facts(),
    }
    write_text(folder / _MANIFEST, json.dumps(manifest))
    # safetensors makes its files private.
    path.chmod((folder / _MANIFEST).stat().st_mode)
    for older in set(folder.glob(_TENSORS.format("*"))) - {path}:
        older.unlink()


def remove(folder: Path) -> None:
    for path in [*folder.glob(_MANIFEST), *folder.glob(_TENSORS.format("*"))]:
        path.unlink()
    with suppress(OSError):
        folder.rmdir()


def restore(folder: Path) -> tuple[Any, StoredDataset]:
    """The model, on the CPU, and its data. `folder` may also be the run's."""
    if not (folder / _MANIFEST).is_file() and (folder / "model").is_dir():
        folder = folder / "model"
    try:
        manifest = _read_manifest(folder / _MANIFEST)
        path = folder / Path(manifest["tensors"]["file"]).name
        if not path.is_file() or _hash(path) != manifest["tensors"]["sha256"]:
            raise DataError(f"{path} is missing, cut short or damaged. Copy the whole folder again.")
        return _build(manifest, load_file(path))
    except DataError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError, ImportError) as error:
        raise DataError(
            f"{folder / _MANIFEST} is cut short or damaged ({str(error)[:200]}). Copy the whole folder again."
        ) from error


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
        manifest["model"] = {key: manifest[key] for key in ("attributes", "vocabulary")}
        manifest["data"]["tests_next_item"] = (manifest["config"].get("protocol") or "next-item").startswith(
            "next"
        )
    return manifest


def _build(manifest: dict[str, Any], tensors: dict[str, torch.Tensor]) -> tuple[Any, StoredDataset]:
    # RecBole's constructor would read sys.argv, evaluate text, and look for the data.
    config = object.__new__(Config)
    config.final_config_dict = manifest["config"] | {"device": torch.device("cpu")}
    config.fitted_to = None
    config.model_class = get_model(config["model"])
    dataset = StoredDataset.restore(config, manifest["data"], tensors)
    dataset.model_facts = manifest["model"]
    dataset.weights = {
        name.removeprefix(_WEIGHTS): tensor for name, tensor in tensors.items() if name.startswith(_WEIGHTS)
    }
    # The first weights are drawn at random, and the caller's stream should not feel it.
    with torch.random.fork_rng(devices=[]):
        model = config.model_class(config, dataset)
    model.load_state_dict(dataset.weights)
    del dataset.weights
    freeze(model)
    return model.eval().requires_grad_(False), dataset


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
