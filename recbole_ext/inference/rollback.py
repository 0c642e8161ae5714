"""Putting back the model that a folder held before its last replacement."""

import shutil
from logging import getLogger
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError

from recbole_ext.common.errors import DataError
from recbole_ext.common.files import filling
from recbole_ext.inference.removing import with_tombstones
from recbole_ext.inference.updating import with_updates
from recbole_ext.models.recbole_serving import scorer_for
from recbole_ext.runtime.folder import FILES, TENSORS, find
from recbole_ext.training import compiling, kept, model_folder, saved_model
from recbole_ext.training.journal import Journal
from recbole_ext.training.live_rows import left_to_the_store
from recbole_ext.training.model_folder import Contents
from recbole_ext.training.results import SUMMARY
from recbole_ext.training.run import replacing_results


class RolledBack(NamedTuple):
    """`events` came later and were applied. `cells` of the item table came later and were undone."""

    folder: Path
    is_same_training: bool
    events: int
    cells: int
    versions_left: int


def rollback(path: Path) -> RolledBack:
    """`path` is the model's folder, or the run's."""
    folder = find(path)
    nothing_kept = DataError(
        f"{folder} keeps no earlier model, so there is nothing to roll back to. A model is kept in "
        f"{folder / kept.KEPT} when save, update, refit or run replaces it."
    )
    if not (folder / kept.KEPT).is_dir():
        raise nothing_kept
    with model_folder.changing(folder):
        if not (versions := kept.versions(folder)):
            raise nothing_kept
        try:
            # It must open before it takes the place of a model that does.
            contents, model, data = saved_model.restore(versions[-1])
        except DataError as error:
            raise DataError(f"{error} To go back further instead, remove {versions[-1]}.") from None
        try:
            current = model_folder.manifest_of(folder)
            later = _later_updates(folder, current, contents.manifest)
        except DataError:
            current, later = None, _salvaged(folder, contents.manifest)
        is_same = bool(current and kept.training_of(current) == kept.training_of(contents.manifest))
        is_undone = (later.cells["kind"] == "item") & is_same
        undone = int((is_undone & (later.cells.field != "")).sum())
        if later.updates:
            later = later._replace(cells=later.cells[~is_undone])
            contents = with_updates(scorer_for(model, data), contents, later)[0]
        contents = with_tombstones(contents, kept.tombstones_in(folder, data.config["dataset"]))
        _put_back(folder, versions[-1], saved_model.clone_contiguous(contents))
    return RolledBack(folder, is_same, len(later.events), undone, len(versions) - 1)


def _later_updates(folder: Path, current: dict[str, Any] | None, earlier: dict[str, Any]) -> Journal:
    if not (current and (later := set(current["updates"]) - set(earlier["updates"]))):
        return Journal.empty()
    if (name := current["config"]["dataset"]) != earlier["config"]["dataset"]:
        getLogger().warning(f"The model in {folder} was of the data set {name}, so its updates go with it.")
        return Journal.empty()
    return left_to_the_store(Journal.of(model_folder.read(folder)).only(later), folder, earlier["updates"])


def _salvaged(folder: Path, earlier: dict[str, Any]) -> Journal:
    """The later updates of a damaged model."""
    journal = Journal.empty()
    for path in folder.glob(TENSORS.format("*")):
        try:
            journal = journal.joined(Journal.salvaged(path))
        except (SafetensorError, ValueError, OSError):
            getLogger().warning(
                f"{path} is damaged, so the updates that only it had are lost. Give them again."
            )
    later = journal.only(set(journal.updates) - set(earlier["updates"]))
    return left_to_the_store(later, folder, earlier["updates"])


def _put_back(folder: Path, version: Path, contents: Contents) -> None:
    """One replacement takes the version off the stack too, and restores the results that were beside it."""
    spent, summary, then = f"{kept.KEPT}/{version.name}/*", kept.summary_beside(folder), version / SUMMARY
    if not summary or (then.is_file() and then.read_bytes() == summary.read_bytes()):
        with filling(folder, [*FILES, spent]) as draft:
            compiling.write(draft, contents)
        return
    with replacing_results(summary.parent, SUMMARY, f"model/{spent}") as draft:
        compiling.write(draft / "model", contents)
        if then.is_file():
            shutil.copyfile(then, draft / SUMMARY)
