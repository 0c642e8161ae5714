"""Writes the files of a saved model, and reads those of any format for PyTorch."""

import json
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from recbole_ext.common.arrays import under
from recbole_ext.common.errors import DataError
from recbole_ext.common.files import locked
from recbole_ext.models.blend.stored import with_links_in_the_mix
from recbole_ext.runtime import folder as files
from recbole_ext.runtime.folder import COMPILED, MANIFEST, TENSORS, WEIGHTS, hash_of_content, hash_of_file

# Before the names of the tensors that hold what `update` was given.
JOURNAL = "journal."
_LOCK = ".recbole-ext-model-lock"


class Contents(NamedTuple):
    """All that a saved model consists of. Nobody changes it in place."""

    manifest: dict[str, Any]
    tensors: dict[str, Tensor]


def arrays_of(contents: Contents) -> dict[str, np.ndarray]:
    return {name: tensor.detach().numpy() for name, tensor in contents.tensors.items()}


def uncompiled(contents: Contents) -> Contents:
    """Whoever changes a model's events, users or items drops what was compiled from them."""
    manifest = {key: value for key, value in contents.manifest.items() if key != COMPILED}
    tensors = {name: each for name, each in contents.tensors.items() if not name.startswith(f"{COMPILED}.")}
    return Contents(manifest, tensors)


def write(folder: Path, contents: Contents) -> None:
    """Write into an empty folder. Each of the two files has the hash of the other's content."""
    folder.mkdir(exist_ok=True)
    path, manifest = folder / TENSORS.format(uuid4().hex[:8]), json.loads(json.dumps(contents.manifest))
    try:
        save_file(contents.tensors, path, {MANIFEST: hash_of_content(manifest)})
    except SafetensorError as error:
        raise OSError(f"Cannot write {path} ({error}). Is the disk full?") from None
    manifest["tensors"] = {"file": path.name, "sha256": hash_of_file(path)}
    (folder / MANIFEST).write_text(json.dumps(manifest), "utf-8")
    # safetensors makes its files private.
    path.chmod((folder / MANIFEST).stat().st_mode)


def read(folder: Path) -> Contents:
    def contents(manifest: dict[str, Any], path: Path) -> Contents:
        # A copy, since the file would stay mapped, and a later save removes it.
        tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
        return current(manifest, tensors, (folder / MANIFEST).stat().st_mtime)

    return files.read(folder, contents)


def manifest_of(folder: Path) -> dict[str, Any] | None:
    """Without reading the tensors. None if the folder has no model, or a damaged one with no updates."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return migrated(json.loads((folder / MANIFEST).read_bytes()), 0)
    for path in folder.glob(TENSORS.format("*")):
        with suppress(OSError, SafetensorError), safe_open(path, "pt") as tensors:
            if JOURNAL + "events" in tensors.keys():  # noqa: SIM118
                raise DataError(
                    f"{folder / MANIFEST} is missing or damaged, and {path.name} holds updates that would be "
                    "lost. Restore the file, or run `recbole-ext rollback`. To drop them, remove both files."
                )
    return None


def changing(folder: Path) -> AbstractContextManager[None]:
    """Whoever replaces the model in `folder` holds this from reading the old one to writing the new one."""
    folder.mkdir(parents=True, exist_ok=True)
    return locked(folder / _LOCK)


def current(manifest: dict[str, Any], tensors: dict[str, Tensor], written_at: float) -> Contents:
    if manifest["format_version"] < 5 and not manifest.get("form"):
        weights = with_links_in_the_mix(under(WEIGHTS, tensors), manifest["config"])
        others = {name: tensor for name, tensor in tensors.items() if not name.startswith(WEIGHTS)}
        tensors = others | {WEIGHTS + name: tensor for name, tensor in weights.items()}
    return Contents(migrated(manifest, written_at), tensors)


def migrated(manifest: dict[str, Any], written_at: float) -> dict[str, Any]:
    """With the keys of the current format. It keeps its version, by which it answers as it did."""
    name = manifest.pop("tensors", {}).get("sha256", "")[:16]
    if manifest["format_version"] == 1:
        manifest["data"] |= {"tests_new_items": False, "only_ranks": False, "has_ratings": True}
        manifest |= {"is_own_class": False, "other_parameters": {}}
        manifest["model"] = {key: manifest[key] for key in ("attributes", "vocabulary")}
        protocol = manifest["config"].get("protocol") or "next-item"
        manifest["data"]["tests_next_item"] = protocol.startswith("next")
    if manifest["format_version"] < 3:
        manifest |= {"form": None, "origin": "run", "best_epoch": None}
        manifest["data"] |= {"item_table": None, "added_items": [], "updated_columns": []}
        manifest["data"]["trained_users"] = len(manifest["data"]["users"])
    if "updates" not in manifest:
        is_updated = manifest["origin"] == "update" or manifest["data"]["updated_columns"]
        manifest |= {"updates": [name or uuid4().hex[:16]] if is_updated else [], "training": ""}
        manifest["updated_at"] = written_at
    return manifest
