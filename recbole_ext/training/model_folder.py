"""The files of a saved model: a JSON file, and the tensors that it names by their hash."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from recbole_ext.common.errors import DataError
from recbole_ext.common.files import locked, settle
from recbole_ext.data.datasets.stored import tensors_under
from recbole_ext.models.blend.stored import with_links_in_the_mix

FORMAT_VERSION = 5

MANIFEST, _TENSORS = "model.json", "tensors-{}.safetensors"
FILES = (MANIFEST, _TENSORS.format("*"))
# Before the names of the tensors that hold what `update` was given.
JOURNAL = "journal."
WEIGHTS = "weights."
_LOCK = ".recbole-ext-model-lock"
_COPY_AGAIN = "Copy the whole folder again."


class Contents(NamedTuple):
    """All that a saved model consists of. Nobody changes it in place."""

    manifest: dict[str, Any]
    tensors: dict[str, Tensor]


def write(folder: Path, contents: Contents) -> None:
    """Write into an empty folder. Each of the two files has the hash of the other's content."""
    folder.mkdir(exist_ok=True)
    path, manifest = folder / _TENSORS.format(uuid4().hex[:8]), json.loads(json.dumps(contents.manifest))
    try:
        save_file(contents.tensors, path, {MANIFEST: _hash_of_content(manifest)})
    except SafetensorError as error:
        raise OSError(f"Cannot write {path} ({error}). Is the disk full?") from None
    manifest["tensors"] = {"file": path.name, "sha256": _hash(path)}
    (folder / MANIFEST).write_text(json.dumps(manifest), "utf-8")
    # safetensors makes its files private.
    path.chmod((folder / MANIFEST).stat().st_mode)


def find(folder: Path) -> Path:
    """The model's own folder. `folder` may also be the run's."""
    for each in (folder.absolute().parent, folder):
        settle(each)
    return folder / "model" if not (folder / MANIFEST).is_file() and (folder / "model").is_dir() else folder


def read(folder: Path) -> Contents:
    """If a save replaces the files meanwhile, it starts again with the new ones."""
    while True:
        text = _manifest_in(folder)
        try:
            with failing_as(*damaged(folder)):
                return _read(folder, json.loads(text))
        except (DataError, OSError, SafetensorError):
            if _manifest_in(folder) == text:
                raise


def _manifest_in(folder: Path) -> bytes:
    if not (folder / MANIFEST).is_file():
        raise DataError(
            f"There is no saved model in {folder}: it has no {MANIFEST}. Name the folder `model` "
            "that a run wrote in its --results_dir."
        )
    return (folder / MANIFEST).read_bytes()


def _read(folder: Path, manifest: dict[str, Any]) -> Contents:
    check_version(manifest, folder / MANIFEST)
    path = folder / Path(manifest["tensors"]["file"]).name
    if not path.is_file() or _hash(path) != manifest["tensors"]["sha256"]:
        raise DataError(f"{path} is missing, cut short or damaged. {_COPY_AGAIN}")
    with safe_open(path, "pt") as tensors:
        # Format 1 has no such hash.
        promised = (tensors.metadata() or {}).get(MANIFEST)
    if promised and promised != _hash_of_content(manifest):
        raise DataError(
            f"{folder / MANIFEST} was changed after it was saved, so the model could give other "
            "answers. Restore the file, or train again with the settings that you want."
        )
    # A copy, since the file would stay mapped, and a later save removes it.
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    return current(manifest, tensors, (folder / MANIFEST).stat().st_mtime)


def manifest_of(folder: Path) -> dict[str, Any] | None:
    """Without reading the tensors. None if the folder has no model, or a damaged one with no updates."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return migrated(json.loads((folder / MANIFEST).read_bytes()), 0)
    for path in folder.glob(_TENSORS.format("*")):
        with suppress(OSError, SafetensorError), safe_open(path, "pt") as tensors:
            if JOURNAL + "events" in tensors.keys():  # noqa: SIM118
                raise DataError(
                    f"{folder / MANIFEST} is missing or damaged, and {path.name} holds updates that would be "
                    "lost. Restore the file, or remove the folder."
                )
    return None


def changing(folder: Path) -> AbstractContextManager[None]:
    """Whoever replaces the model in `folder` holds this from reading the old one to writing the new one."""
    folder.mkdir(parents=True, exist_ok=True)
    return locked(folder / _LOCK)


def check_version(manifest: dict[str, Any], origin: object) -> None:
    if manifest["format_version"] > FORMAT_VERSION:
        raise DataError(
            f"{origin} has format version {manifest['format_version']}, from a newer recbole-ext. "
            "Upgrade to open it."
        )


def current(manifest: dict[str, Any], tensors: dict[str, Tensor], written_at: float) -> Contents:
    if manifest["format_version"] < 5 and not manifest.get("form"):
        weights = with_links_in_the_mix(tensors_under(WEIGHTS, tensors), manifest["config"])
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


def damaged(folder: Path) -> tuple[str, str]:
    return f"{folder / MANIFEST} is cut short or damaged", _COPY_AGAIN


@contextmanager
def failing_as(problem: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError, ImportError) as error:
        raise DataError(f"{problem} ({' '.join(str(error).split())[:200]}). {remedy}") from error


def _hash_of_content(manifest: dict[str, Any]) -> str:
    """Spacing and the order of keys do not count."""
    content = {key: value for key, value in manifest.items() if key != "tensors"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
