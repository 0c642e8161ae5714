"""The models that a folder held before, in its `kept/<number>/`. Callers hold `model_folder.changing`."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from logging import getLogger
from pathlib import Path
from typing import Any

from recbole_ext.common.errors import DataError, RecboleExtError
from recbole_ext.common.files import filling, replacing, settle
from recbole_ext.runtime.folder import FILES, MANIFEST
from recbole_ext.runtime.store import EventStore
from recbole_ext.training import compiling, saved_model
from recbole_ext.training.erasing import erased
from recbole_ext.training.model_folder import manifest_of
from recbole_ext.training.results import SUMMARY
from recbole_ext.training.tombstones import Tombstones, hash_of

KEPT, _MOST_KEPT = "kept", 3
# A version has this name while it is made or removed, so a kill leaves no half of one.
_UNFINISHED = ".unfinished"


@contextmanager
def keeping(folder: Path, removed: Tombstones) -> Iterator[None]:
    """The block replaces the model in `folder` by one that has these tombstones.

    Their users leave the versions and the event store first, so that the next try completes one that failed.
    """
    earlier = versions(folder)
    _keep(folder, 1 + int(earlier[-1].name) if earlier else 1)
    if removed:
        _erase_in(folder, removed)
    yield
    versions(folder)


def _erase_in(folder: Path, removed: Tombstones) -> None:
    for version in numbered(folder):
        if removed.lacked_by(_manifest_in(version)):
            try:
                contents = saved_model.clone_contiguous(erased(saved_model.restore(version)[0], removed))
            except RecboleExtError as error:
                getLogger().warning(f"{version} is deleted, since nobody can be removed from it. {error}")
                _discard(version)
                continue
            with filling(version, FILES) as draft:
                compiling.write(draft, contents)
    # Once the folder's model has a tombstone, the store's rows of that id are a new person's.
    if new := removed.lacked_by(_manifest_in(folder)):
        with closing(EventStore(folder)) as store:
            store.erase([user for user in store.users(()) if hash_of(user) in new.users], new.items)
        # A save that was killed has left these.
        for draft in [*folder.glob(".draft.*"), *folder.glob(f"{KEPT}/*/.draft.*")]:
            shutil.rmtree(draft)


def numbered(folder: Path) -> list[Path]:
    """The newest comes first. This one needs no lock."""
    paths = [path for path in folder.glob(f"{KEPT}/*") if path.name.isdecimal() and path.is_dir()]
    return sorted(paths, key=lambda path: -int(path.name))


def versions(folder: Path) -> list[Path]:
    """The oldest comes first. Those that are not needed any more are removed."""
    for each in (folder.absolute().parent, folder):
        settle(each)
    shutil.rmtree(folder / KEPT / _UNFINISHED, ignore_errors=True)
    needed: list[Path] = []
    later = None
    for version in numbered(folder):
        settle(version)
        manifest = None if _is_current(version, folder) else _manifest_in(version)
        training = manifest and training_of(manifest)
        if training and training != later and len(needed) < _MOST_KEPT:
            needed, later = [version, *needed], training
        else:
            _discard(version)
    return needed


def tombstones_in(folder: Path, dataset: str) -> Tombstones:
    """If its model is damaged, its versions have them. Another data set's ids are other people's."""
    manifests = [own] if (own := _manifest_in(folder)) else map(_manifest_in, numbered(folder))
    return Tombstones.of(*(each for each in manifests if each and each["config"]["dataset"] == dataset))


def _discard(version: Path) -> None:
    shutil.rmtree(version.rename(version.with_name(_UNFINISHED)))


def training_of(manifest: dict[str, Any]) -> Any:
    """The first formats did not name their training."""
    return manifest["training"] or manifest["config"]


def summary_beside(folder: Path) -> Path | None:
    """The results of the run or the refit whose model is in `folder`."""
    path = (own := Path(os.path.abspath(folder))).with_name(SUMMARY)
    return path if own.name == "model" and path.is_file() else None


def _manifest_in(folder: Path) -> dict[str, Any] | None:
    with suppress(DataError):
        return manifest_of(folder)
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
