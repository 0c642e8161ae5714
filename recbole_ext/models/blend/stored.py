"""Before format 5 of saved models, and format 2 of checkpoints, a model kept its links among its weights."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from recbole_ext.common.arrays import under
from recbole_ext.ranking.mix import SIGNALS
from recbole_ext.ranking.neighbours import search_settings

MIX = "added_blend."
_LONGEST_HISTORY = 2000
# Where the links were, and the name that they have in the mix.
_PLACES = {
    "lists.": SIGNALS,
    "links.item links.": "item links",
    "links.attribute links.": "attribute links",
    "links.": "item links",
}


def with_links_in_the_mix(weights: dict[str, Tensor], settings: Mapping[str, Any]) -> dict[str, Tensor]:
    """The same answers, in today's form. Other weights are returned as they are."""
    found = {place: under(place, weights) for place in _PLACES if f"{place}prior" in weights}
    found = {place: arrays for place, arrays in found.items() if {"liking_slope", "shared"} & arrays.keys()}
    if not found and "shares" not in weights:
        return weights
    rest = {name: tensor for name, tensor in weights.items() if not name.startswith(tuple(found))}
    of_model, of_links = float("lists." not in found), [1.0] * len(found)
    if "shares" in rest and "item_embedding.weight" in rest and "attribute_links" in settings:
        # ITFR had a share for each of its heads, and then for each kind of links.
        heads, shares = 1 + ("second_embedding.weight" in rest), rest.pop("shares")
        of_links = shares[heads : heads + len(found)].tolist()
        rest, of_model = (rest | {"shares": shares[:2]}, 1.0) if heads == 2 else (rest, float(shares[0]))
    mix = {"model_weight": torch.tensor([of_model])} if found else {}
    for (place, arrays), weight in zip(found.items(), of_links, strict=True):
        own = _as_ranker(place, arrays, settings) | {"weight": torch.tensor([weight])}
        mix |= {f"{_PLACES[place]}.{name}": tensor for name, tensor in own.items()}
    if "links." in found:
        # AM_LST's fusion read them in place of its long-term score.
        mix["is_fused"] = torch.ones(1)
    return rest | {MIX + name: tensor for name, tensor in mix.items()}


def _as_ranker(place: str, arrays: dict[str, Tensor], settings: Mapping[str, Any]) -> dict[str, Tensor]:
    if "shared" in arrays:
        how = settings["list_neighbours"], settings["neighbour_search"], len(arrays["shared"])
        search = search_settings(*how, settings["encoder"] != "mean", settings["seed"])
        return arrays | {"search": torch.from_numpy(search)}
    arrays["rating_slope"] = arrays.pop("liking_slope")
    if "knee" not in arrays:
        if len(curve := arrays["curve"]):
            arrays["curve"] = torch.cat([curve, curve.new_tensor([settings["curve_k"]])])
        return arrays
    # The sequential models' links read no rating, and only their window.
    window = (
        _LONGEST_HISTORY if place == "links." else min(settings["MAX_ITEM_LIST_LENGTH"], _LONGEST_HISTORY)
    )
    arrays |= {"rating_slope": torch.zeros(1), "window": torch.tensor([window])}
    if place == "lists.":
        # FadedRidge kept a knee that it did not use.
        del arrays["knee"]
    return arrays
