"""The models that a folder held before, in its `kept/<number>/`. Callers hold `model_folder.changing`."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from recbole_ext.common.errors import DataError
from recbole_ext.common.files import replacing, settle
from recbole_ext.training.model_folder import MANIFEST, manifest_of
from recbole_ext.training.results import SUMMARY

KEPT, _MOST_KEPT = "kept", 3
# A version has this name while it is made or removed, so a kill leaves no half of one.
_UNFINISHED = ".unfinished"


@contextmanager
def keeping(folder: Path) -> Iterator[None]:
    """The block replaces the model in `folder`. No version goes before that has succeeded."""
    earlier = versions(folder)
    _keep(folder, 1 + int(earlier[-1].name) if earlier else 1)
    yield
    versions(folder)


def versions(folder: Path) -> list[Path]:
    """The oldest comes first. Those that are not needed any more are removed."""
    for each in (folder.absolute().parent, folder):
        settle(each)
    shutil.rmtree(folder / KEPT / _UNFINISHED, ignore_errors=True)
    numbered = [path for path in folder.glob(f"{KEPT}/*") if path.name.isdecimal() and path.is_dir()]
    needed: list[Path] = []
    later = None
    for version in sorted(numbered, key=lambda path: -int(path.name)):
        settle(version)
        training = None if _is_current(version, folder) else _training_in(version)
        if training and training != later and len(needed) < _MOST_KEPT:
            needed, later = [version, *needed], training
        else:
            discard(version)
    return needed


def discard(version: Path) -> None:
    shutil.rmtree(version.rename(version.with_name(_UNFINISHED)))


def training_of(manifest: dict[str, Any]) -> Any:
    """The first formats did not name their training."""
    return manifest["training"] or manifest["config"]


def summary_beside(folder: Path) -> Path | None:
    """The results of the run or the refit whose model is in `folder`."""
    path = (own := Path(os.path.abspath(folder))).with_name(SUMMARY)
    return path if own.name == "model" and path.is_file() else None


def _training_in(version: Path) -> Any:
    with suppress(DataError):
        return (manifest := manifest_of(version)) and training_of(manifest)
    return None


def _is_current(version: Path, folder: Path) -> bool:
    """It is, if a replacement was cut short."""
    with suppress(FileNotFoundError):
        return (version / MANIFEST).read_bytes() == (folder / MANIFEST).read_bytes()
    return False


def _keep(folder: Path, number: int) -> None:
    try:
        tensors = folder / Path(json.loads((folder / MANIFEST).read_bytes())["tensors"]["file"]).name
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return
    if not tensors.is_file():
        return
    (draft := folder / KEPT / _UNFINISHED).mkdir(parents=True)
    for path in filter(None, (tensors, folder / MANIFEST, summary_beside(folder))):
        try:
            (draft / path.name).hardlink_to(path)
        except OSError:
            with replacing(draft / path.name) as copy:
                shutil.copyfile(path, copy)
            shutil.copystat(path, draft / path.name)
    draft.rename(draft.with_name(str(number)))
