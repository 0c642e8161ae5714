"""What a user's own events say of the user, and of each item that they have had."""

from typing import Any, NamedTuple

import numpy as np

from recbole_ext.ranking.events import Histories, Pairs
from recbole_ext.ranking.timed.items import REPEAT_RATE, TREND, Columns

# Half-lives, in periods.
_RATES = {"latest": 1 / 50, "recent": 1 / 3, "slowly fading": 2.0}
HAS_HAD, COUNT, LAST_BASKET = "the user has had it", "own count", "own latest baskets"


class Own(NamedTuple):
    """A row for each pair of a user and an item of theirs. `strengths` is the sum over its events."""

    users: np.ndarray
    items: np.ndarray
    strengths: np.ndarray
    signals: Columns
    # A row for each user.
    of_users: Columns
    # 1 / (1 + the hours since the user's latest event), and 0 for a guest.
    presence: np.ndarray


def own_signals(histories: Histories, pairs: Pairs, arrays: dict[str, Any], of_items: Columns) -> Own:
    """Ages count from the moment of the fit, or from the user's latest event if that is later."""
    events, (fitted_at, period), lengths = histories.events, arrays["clock"], histories.lengths
    (users, items, pair), total, last = pairs, pairs.total, events.latest()
    ages = (np.maximum(events.seconds[last], fitted_at) - events.seconds) / period
    baskets = events.baskets()
    later_baskets = baskets[last] - baskets
    # The weights of the links' inputs do not suit these signals, which have their own for each kind.
    strengths = events.strengths(arrays.get("given_kind_weights"))
    # A user's first event is the oldest. A guest has 0 in each of these.
    (known,) = lengths.nonzero()
    ends = lengths.cumsum()[known]
    basket_counts, away, known_for = np.zeros((3, len(lengths)))
    firsts = ends - lengths[known]
    basket_counts[known], away[known], known_for[known] = (
        later_baskets[firsts] + 1,
        ages[ends - 1],
        ages[firsts],
    )
    away = np.minimum(away, 1e6)
    of_users = {
        "events": np.log1p(lengths),
        "baskets": np.log1p(basket_counts),
        "share of repeats": 1 - np.bincount(users, minlength=len(lengths)) / np.maximum(lengths, 1),
        "time away": np.log1p(100 * away),
        "time known": np.log1p(100 * known_for),
    }
    signals: Columns = {}
    if REPEAT_RATE in of_items:
        votes = events.votes(arrays.get("given_kind_weights")).clip(min=0)
        counts = total(votes)
        has_had, is_latest = counts > 0, later_baskets == 0
        latest = np.zeros(len(users), int)
        np.maximum.at(latest, pair, np.arange(len(pair)))
        minutes = (events.seconds[last] - events.seconds)[latest] / 60
        signals = {
            HAS_HAD: has_had,
            COUNT: np.log1p(counts),
            "own share of baskets": np.sqrt(counts / (basket_counts[users] + 1)),
            **{
                f"own {name} count": np.log1p(total(votes * 0.5 ** (ages / rate)))
                for name, rate in _RATES.items()
            },
            "time since the user had it": np.log1p(100 * ages[latest]) * has_had,
            "baskets since the user had it": np.log1p(later_baskets[latest]) * has_had,
            "minutes from it to the last basket": np.log1p(minutes) / 4 * has_had,
            "own last basket": total(votes * is_latest) > 0,
            LAST_BASKET: np.log1p(total(votes / (1 + later_baskets))),
            "own items that sell now": has_had * of_items[TREND][items] / 4,
            "own items that are picked again": has_had * of_items[REPEAT_RATE][items],
            "own items of a user who repeats": has_had * of_users["share of repeats"][users],
        }
        if events.amounts is not None:
            signals["own amount"] = np.log1p(total(events.amounts * votes) / counts.clip(min=1e-9))
        if events.rating_z.any():
            signals["own rating"] = total(votes * events.rating_z) / counts.clip(min=1)
        for kind in arrays.get("learnt_kinds", ()):
            is_kind = (events.kinds == kind) * votes
            signals[f"own count of kind {kind}"] = np.log1p(total(is_kind))
            signals[f"own latest baskets of kind {kind}"] = np.log1p(
                total(is_kind / (1 + later_baskets) ** 2)
            )
    return Own(users, items, total(strengths), signals, of_users, (lengths > 0) / (1 + away * period / 3600))
