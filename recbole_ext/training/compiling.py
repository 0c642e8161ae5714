"""Compiles a saved model for the runtime, and checks the result against the model's own scores."""

import json
from logging import getLogger
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recbole_ext.common.arrays import flattened
from recbole_ext.common.errors import DataError
from recbole_ext.data.datasets.rows import take
from recbole_ext.models.blend.serving import BlendScorer
from recbole_ext.models.recbole_serving import scorer_for
from recbole_ext.models.serving import Earlier, Scorer
from recbole_ext.models.twins import Twins
from recbole_ext.runtime.compiled import Compiled, compiled_data, stored_part
from recbole_ext.runtime.folder import COMPILED, FORMAT_VERSION
from recbole_ext.runtime.forms.base import Part
from recbole_ext.runtime.model import ModelData
from recbole_ext.runtime.scoring import Changed
from recbole_ext.training import model_folder, saved_model
from recbole_ext.training.describing import described
from recbole_ext.training.model_folder import Contents, arrays_of
from recbole_ext.training.settling import settled

# The key of the manifest of a model whose server has no PyTorch, and so reads it only if it is compiled.
IS_PACKED = "is_packed"
_USERS_CHECKED, _ITEMS_RATED = 8, 16
# Of the scores' spread. Rounding stays far below it.
_TOLERANCE = 2e-3


class Before(NamedTuple):
    """The model before an update that added no item, and the users whom the update changed or added."""

    contents: Contents
    users: Tensor


def write(folder: Path, contents: Contents) -> None:
    """Write into an empty folder."""
    model_folder.write(folder, saved_model.clone_contiguous(compiled_if_possible(contents)))


def compiled_if_possible(
    contents: Contents, scorer: Scorer | None = None, before: Before | None = None
) -> Contents:
    """An earlier format answers as it did, and a user's class must be there to be checked at each load."""
    manifest = contents.manifest
    keeps_network = manifest["is_own_class"] or manifest["format_version"] < FORMAT_VERSION
    if COMPILED in manifest or (keeps_network and IS_PACKED not in manifest):
        return contents
    if before and before.contents.manifest["format_version"] != manifest["format_version"]:
        # A packed model has left its earlier format, so every user's state may differ.
        before = None
    try:
        return compiled(contents, scorer or scorer_for(*saved_model.build(contents)), before) or contents
    except Exception as error:  # A trained model must not be lost for this.
        getLogger().warning(
            f"The saved {manifest['config']['model']} model will need PyTorch, because it could not be "
            f"compiled ({' '.join(repr(error).split())[:200]})."
        )
        return contents


@torch.no_grad()
def compiled(contents: Contents, scorer: Scorer, before: Before | None = None) -> Contents | None:
    """None if the runtime has no form for this model."""
    data, served = described(scorer, contents), settled(scorer, contents)
    blend = served if isinstance(served, BlendScorer) else None
    parts: dict[str, Part | None] = {}
    if blend is None or blend.mix.mixture.is_fused or blend.mix.weights["model"]:
        parts["lists"] = served.compiled_lists(_earlier(before, "lists"))
    if served.gives_ratings:
        parts["ratings"] = served.compiled_ratings(_earlier(before, "ratings"))
    if None in parts.values():
        return None
    facts = {
        "traits": data.traits._asdict(),
        "blend": blend and blend.way_of_reading,
        "lists": None,
        "ratings": None,
    }
    arrays = flattened(data.marks._asdict(), "marks.")
    stored: dict[int, str] = {}
    for role, part in parts.items():
        assert part is not None
        # The lists and the ratings may share arrays.
        shared = {name: stored[id(each)] for name, each in part.arrays.items() if id(each) in stored}
        own = {name: each for name, each in part.arrays.items() if name not in shared}
        stored |= {id(each): f"{role}.{name}" for name, each in own.items()}
        facts[role] = {"form": part.name, "facts": part.facts, "shared": shared}
        arrays |= flattened(own, f"{role}.")
    tensors = {f"{COMPILED}.{name}": torch.tensor(array) for name, array in arrays.items()}
    manifest = contents.manifest | {COMPILED: json.loads(json.dumps(facts))}
    whole = Contents(manifest, contents.tensors | tensors | _space(scorer, before))
    _check(compiled_data(manifest, arrays_of(whole)), served)
    return whole


def _earlier(before: Before | None, role: str) -> Earlier | None:
    part = before and stored_part(before.contents.manifest, arrays_of(before.contents), role)
    return Earlier(part, before.users) if before and part else None


def _space(scorer: Scorer, before: Before | None) -> dict[str, Tensor]:
    """The runtime works out a blend's space by itself."""
    prefix = f"{COMPILED}.space."
    if before:
        return {name: each for name, each in before.contents.tensors.items() if name.startswith(prefix)}
    space = (
        super(BlendScorer, scorer).item_space() if isinstance(scorer, BlendScorer) else scorer.item_space()
    )
    arrays = {} if space is None else flattened({"items": space}, prefix)
    return {name: torch.tensor(array) for name, array in arrays.items()}


def _check(data: ModelData, served: Scorer) -> None:
    """For some known users, and for someone new who has the events of one of them."""
    runtime, stored = Compiled(data), served.dataset
    users = np.flatnonzero((np.diff(data.read_log.starts) > 0) & ~data.marks.unscored_users)
    users = users[np.linspace(0, len(users) - 1, _USERS_CHECKED).astype(int)]
    asked, listed = torch.from_numpy(users), data.catalogue
    rows = served.rows(asked, stored.starts[asked + 1], False)
    _compare("lists", runtime.relevance(users)[:, listed], served.relevance(rows)[:, listed])
    if runtime.ratings:
        owners, items = (
            np.resize(np.arange(len(users)), _ITEMS_RATED),
            np.resize(np.flatnonzero(listed), _ITEMS_RATED),
        )
        pairs = take(rows, torch.from_numpy(owners))
        pairs[stored.iid_field] = torch.from_numpy(items)
        _compare("ratings", runtime.ratings.known(users[owners], items), served.ratings(pairs))
    is_of_source = data.traits.source_config is not None
    if runtime.reads_histories and (data.traits.takes_new_users or is_of_source):
        history = data.read_log.of(users[-1]).by_time()
        if is_of_source:
            owners = data.arrays["source.user"]
            history = data.newcomers.intake.domain.events.take(owners == owners[-1])
        changed = Changed(0, history, [""] * len(history.items), is_of_source)
        twin = Twins(served).another()
        with twin.new_user(twin.events_of(history), changed.reviews) as row:
            expected = twin.relevance(row)
        _compare("lists for a history", runtime.relevance_after(changed)[:, listed], expected[:, listed])


def _compare(what: str, found: np.ndarray, own: Any) -> None:
    own = own.float().numpy()
    spread = float(np.std(own[np.isfinite(own)])) if np.isfinite(own).any() else 0
    if not np.allclose(found, own, 1e-4, _TOLERANCE * spread + 1e-6, equal_nan=True):
        raise DataError(f"its compiled {what} differ from its own by {np.abs(found - own).max():.3g}")
