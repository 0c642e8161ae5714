"""Replacing the model in a folder, so that no update of either model is lost."""

from logging import getLogger
from pathlib import Path

from recbole_ext.common.errors import SettingError
from recbole_ext.common.files import filling, settle
from recbole_ext.inference.origin import Origin
from recbole_ext.inference.removing import with_tombstones
from recbole_ext.inference.updating import with_updates
from recbole_ext.models.recbole_serving import scorer_for
from recbole_ext.models.serving import Scorer
from recbole_ext.runtime.folder import FILES
from recbole_ext.training import compiling, model_folder, saved_model
from recbole_ext.training.journal import Journal
from recbole_ext.training.kept import keeping, tombstones_in
from recbole_ext.training.live_rows import left_to_the_store
from recbole_ext.training.model_folder import Contents
from recbole_ext.training.results import SUMMARY, is_tested
from recbole_ext.training.tombstones import Tombstones


def save(folder: Path, scorer: Scorer, contents: Contents, origin: Origin, force: bool) -> None:
    if (folder / SUMMARY).is_file():
        raise SettingError(
            f"{folder} holds a run's results, which are not this model's. Choose another folder."
        )
    if contents.manifest["origin"] != "run" and is_tested(folder.parent) and folder.name == "model":
        getLogger().warning(f"The test scores in {folder.parent} are not those of the model now in {folder}.")
    with model_folder.changing(folder):
        for each in (folder.absolute().parent, folder):
            settle(each)
        # Not even force brings back a user who was removed.
        theirs = tombstones_in(folder, contents.manifest["config"]["dataset"])
        removed = theirs.joined(Tombstones.of(contents.manifest))
        merged = contents if force else _merged(folder, scorer, contents, origin, removed)
        merged = with_tombstones(merged, removed)
        with keeping(folder, removed), filling(folder, FILES) as draft:
            compiling.write(draft, merged)


def _merged(
    folder: Path, scorer: Scorer, contents: Contents, origin: Origin, removed: Tombstones
) -> Contents:
    if (theirs := model_folder.manifest_of(folder)) is None:
        return contents
    ours = contents.manifest
    unsaved, missing = set(ours["updates"]) - origin.updates, set(theirs["updates"]) - set(ours["updates"])
    is_same_training = theirs["training"] == ours["training"]
    has_changed = bool(missing) or not is_same_training
    is_overtaken = origin.is_updated and origin.folder == folder.resolve() and has_changed
    if not (missing or is_overtaken):
        return contents
    if (name := theirs["config"]["dataset"]) != ours["config"]["dataset"]:
        raise SettingError(
            f"{folder} now holds a model of the data set {name}, which would be lost with its updates. "
            "Choose another folder, or pass --force (force=True) to replace it."
        )
    if is_overtaken:
        current, model, data = saved_model.restore(folder)
        journal = removed.without_their_rows(Journal.of(contents).only(unsaved))
        return with_updates(scorer_for(model, data), current, journal)[0]
    if is_same_training and not origin.is_updated and set(ours["updates"]) <= set(theirs["updates"]):
        getLogger().warning(
            f"{folder} goes back to an earlier model, without its last {len(missing):,} updates."
        )
        return contents
    journal = left_to_the_store(Journal.of(model_folder.read(folder)), folder, ours["updates"])
    return with_updates(scorer, contents, removed.without_their_rows(journal))[0]
