"""What the events of all users say of each item at one moment."""

import numpy as np
from scipy import sparse

from recbole_ext.ranking import links
from recbole_ext.ranking.events import Events, later_shares
from recbole_ext.ranking.goal import Goal

# Half-lives, as shares of all events.
_RATES = {"latest": 1 / 200, "recent": 1 / 50, "seasonal": 1 / 12, "slow": 1 / 3, "all-time": np.inf}
_RATES_OF_TARGETS = ("recent", "slow")
TREND, IS_NEW, REPEAT_RATE = "seasonal popularity", "new item", "how often it is picked again"
_LIKE_TREND, _LIKE_LAUNCH = "popularity of like items", "first weeks of like items"
# The popularity of an item with no event, in that of the mean item.
_FLOOR = 0.05
# The items of the first events were there before the data begin.
_OPENING_SHARE, _LAUNCH_SHARE = 0.2, 0.1

Columns = dict[str, np.ndarray]


def item_signals(events: Events, goal: Goal, likeness: sparse.csr_array | None) -> tuple[Columns, Columns]:
    """The signals, and the record by which a new item is judged. `likeness` is [item, like item]."""
    count, ages = goal.shape[1], later_shares(events)
    is_known, is_wanted = np.bincount(events.items, minlength=count) > 0, goal.is_wanted(events)
    votes = events.votes(goal.kind_weights)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(events.items, values, count)

    def popularity(weights: np.ndarray, rate: str) -> np.ndarray:
        faded = total(weights * 0.5 ** (ages / _RATES[rate])).clip(min=0)
        return np.log1p(faded * is_known.sum() / (faded.sum() or 1) / _FLOOR)

    signals = {f"{rate} popularity": popularity(votes, rate) for rate in _RATES}
    if not is_wanted.all():
        signals |= {
            f"{rate} popularity as a target": popularity(is_wanted, rate) for rate in _RATES_OF_TARGETS
        }
    first, last = np.zeros(count), np.ones(count)
    np.maximum.at(first, events.items, ages)
    np.minimum.at(last, events.items, ages)
    signals |= {"age": np.log1p(30 * first), "time since it was picked": np.log1p(100 * last) * is_known}
    signals[IS_NEW] = ~is_known
    if goal.has_repeats:
        picks, users = total(np.ones(len(ages))), events.matrix(goal.shape).sum(axis=0)
        usual = (picks.sum() - users.sum() + 1) / (picks.sum() + 1)
        signals[REPEAT_RATE] = np.log((picks - users + 10 * usual) / (picks + 10) / usual)
    if events.rating_z.any():
        signals["mean rating"] = total(events.rating_z) / (total(np.ones(len(ages))) + 10)
    record: Columns = {}
    if likeness is not None:
        launch = np.log1p(total(is_wanted * (ages > first[events.items] - _LAUNCH_SHARE)))
        was_launched = is_known & (first < 1 - _OPENING_SHARE)
        record = {
            _LIKE_TREND: _centred(signals[TREND], is_known),
            _LIKE_LAUNCH: _centred(launch, was_launched),
        }
        shares = links.summing_to_one(links.scaled(likeness, columns=is_known))
        signals |= {name: (shares @ values) * ~is_known for name, values in record.items()}
    return _single(signals), _single(record)


def of_added_items(names: list[str], record: Columns, shares: sparse.csr_array) -> Columns:
    """The signals of items that have no event, given their `shares` [new item, item]."""
    constant = {name: np.full(shares.shape[0], name == IS_NEW) for name in names}
    return _single(constant | {name: shares @ values for name, values in record.items()})


def _centred(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return (values - values[counts].mean()) * counts if counts.any() else 0 * values


def _single(columns: Columns) -> Columns:
    return {name: values.astype(np.float32) for name, values in columns.items()}
