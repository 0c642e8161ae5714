"""AM_LST as forms of the runtime."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from recbole_ext.common.arrays import flattened
from recbole_ext.data.datasets.history import EVENT
from recbole_ext.models.am_lst.branches import MISFIT_EVENTS
from recbole_ext.models.am_lst.history_gru import HistoryGRU
from recbole_ext.models.form_arrays import arrays_of
from recbole_ext.runtime.forms.base import Form, Part

from recbole.data.interaction import Interaction

if TYPE_CHECKING:
    from recbole_ext.models.am_lst.model import AM_LST

_USERS_AT_ONCE = 1024


def with_fusion(model: "AM_LST", form: type[Form], fusion: Any) -> Part:
    """Lists and ratings have the very same arrays, but for their fusions."""
    facts, arrays = model.once("compiled branches", lambda: _branches(model))
    return Part.of(form, facts, arrays | flattened(arrays_of(**fusion.as_lines()), "fusion."))


def _branches(model: "AM_LST") -> tuple[dict[str, Any], dict[str, Any]]:
    branches, short_term, users = model.branches, model.branches.short_term, torch.arange(model.n_users)
    _, facts, arrays = branches.long_term.form()
    facts |= {"has_ratings": model.has_ratings, "tick": model.seconds_per_tick}
    facts |= {"longest": model.settings.longest_history, "misfit_events": MISFIT_EVENTS}
    contexts = [
        branches(Interaction({model.USER_ID: some, EVENT: branches.starts[some + 1]})).context()
        for some in users.split(_USERS_AT_ONCE)
    ]
    latest, reader, (user_table, item_table) = branches.latest, short_term.reader, branches.tables()
    tensors = _one_gru(reader) | {
        "users": user_table,
        "items": item_table,
        "item_vectors": short_term.item_vectors(None),
        "states": torch.from_numpy(latest.arrays["states"])
        if latest.is_solved
        else branches.latest_states(users),
        "contexts": torch.cat(contexts),
    }
    if reader.details is not None:
        tensors["details"] = reader.details.weight.T
    # Each read-out gets zeros for the part of the state that it does not read.
    layers, parts = (short_term.query, short_term.taste), short_term.parts(torch.eye(reader.state_size))
    for name, layer, part in zip(("query", "taste"), layers, parts, strict=True):
        if layer is not None:
            tensors |= {name: part @ layer.weight.T, f"{name}_bias": layer.bias}
    return facts, arrays | arrays_of(**tensors)


def _one_gru(reader: HistoryGRU) -> dict[str, Tensor]:
    """Two GRUs side by side are one, whose gates have block-diagonal matrices."""
    grus = [gru for gru in (reader.gru, reader.rating_gru) if gru is not None]

    def joined(name: str, join: Any) -> Tensor:
        gates = zip(*(gru.get_parameter(name).chunk(3) for gru in grus), strict=True)
        return torch.cat([join(gate) for gate in gates])

    tensors = {}
    for name, key in (("input", "ih"), ("hidden", "hh")):
        tensors[f"gru.{name}"] = joined(f"weight_{key}_l0", lambda gate: torch.block_diag(*gate)).T
        tensors[f"gru.{name}_bias"] = joined(f"bias_{key}_l0", torch.cat)
    if reader.details is not None and reader.rating_gru is None:
        tensors["gru.input"] = pad(tensors["gru.input"], (0, 0, 0, reader.details.in_features))
    return tensors
