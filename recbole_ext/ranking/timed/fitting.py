"""Fits the signals at each of some earlier cuts, learns from what came next, and fits them to all events."""

import numpy as np
import torch
from scipy import sparse

from recbole_ext.common.arrays import Arrays
from recbole_ext.ranking import links
from recbole_ext.ranking.events import Events, Histories, commonest_kinds
from recbole_ext.ranking.fading import Weighing
from recbole_ext.ranking.goal import Goal
from recbole_ext.ranking.holdout import after_cut, hold_out, periods, some_users
from recbole_ext.ranking.signals import SIGNALS
from recbole_ext.ranking.signals.base import LinkSignal
from recbole_ext.ranking.signals.content import FadedContent
from recbole_ext.ranking.timed import own
from recbole_ext.ranking.timed.examples import Examples, examples_of
from recbole_ext.ranking.timed.items import IS_NEW, TREND, item_signals
from recbole_ext.ranking.timed.learning import fit_trees, fit_weights
from recbole_ext.ranking.timed.table import (
    FADED_LINKS,
    GATES,
    ITEM,
    LINKS,
    NEW_CONTENT,
    RECORD,
    WEIGHT,
    Signals,
    Table,
)

_CUTS = 3
# The weights before any example is seen. The others are 0.
_FIRST_WEIGHTS = {
    TREND: 0.4,
    "all-time popularity": 0.2,
    own.HAS_HAD: 1.0,
    own.COUNT: 1.0,
    own.LAST_BASKET: 0.5,
}
_FIRST_WEIGHTS |= {
    "ridge": 0.5,
    "neighbours": 0.3,
    "faded ridge": 0.3,
    "faded neighbours": 0.3,
    NEW_CONTENT: 0.5,
}
_USERS_FOR_A_SCALE, _ITEMS_FOR_A_SCALE = 200, 50


class _Fitter:
    def __init__(self, goal: Goal, weighing: Weighing) -> None:
        self._goal, self._weighing = goal, weighing
        kinds = (kind for kind in SIGNALS if issubclass(kind, LinkSignal) and kind.applies(goal))
        self._links = [kind(goal, weighing) for kind in kinds]
        self._content = next((each.links for each in self._links if isinstance(each, FadedContent)), None)
        times = goal.events.seconds
        self._period = float(np.ptp(times)) * goal.period_share or 1.0

    def choose_settings(self) -> Events | None:
        """Returns the events to which the signals are then fitted."""
        if not (split := hold_out(self._goal)):
            return None
        for signal in self._links:
            signal.fit(*split)
        return split[0]

    def arrays(self, events: Events, is_fitted: bool = False) -> Arrays:
        """The signals as they are after these events."""
        goal, content, arrays = self._goal, self._content, self._weighing.as_arrays()
        arrays["clock"] = np.array([events.seconds.max(), self._period])
        if goal.learns_kind_weights:
            arrays["learnt_kinds"] = np.array(commonest_kinds(goal.events))
        elif goal.kind_weights is not None:
            arrays["given_kind_weights"] = goal.kind_weights
        of_items, record = item_signals(events, goal, None if content is None else content.T.tocsr())
        arrays |= {f"{ITEM}:{name}": values for name, values in of_items.items()}
        arrays |= {f"{RECORD}:{name}": values for name, values in record.items()}
        users = some_users(events, goal)
        users = users[:: len(users) // _USERS_FOR_A_SCALE + 1]
        histories = Histories(events.of_users(users), users, goal.shape[1])
        for signal in self._links:
            if not is_fitted:
                signal.fit(events)
            rows = self._weighing.rows(histories, signal.is_faded)
            arrays[f"{FADED_LINKS if signal.is_faded else LINKS}:{signal.name}"] = _to_scale(
                signal.links, rows
            )
        if content is not None:
            arrays[f"{LINKS}:content"] = scaled = _to_scale(content, self._weighing.rows(histories))
            arrays[f"{LINKS}:{NEW_CONTENT}"] = of_new = links.scaled(scaled, columns=of_items[IS_NEW])
            of_new.eliminate_zeros()
        return arrays


def _to_scale(matrix: sparse.csr_array, rows: sparse.csr_array) -> sparse.csr_array:
    """So that a typical user's good items get about 2, in every signal and at every cut."""
    best = links.strongest(rows @ matrix, _ITEMS_FOR_A_SCALE).data
    return matrix * np.float32(2 / np.median(best[best > 0])) if (best > 0).any() else matrix


def fit_at_cuts(goal: Goal, weighing: Weighing) -> Arrays:
    signals, parts = _Fitter(goal, weighing), []
    fitted_to, first = signals.choose_settings(), dict[str, np.ndarray]()
    for start, end in periods(goal, _CUTS):
        if split := after_cut(goal, start, end, as_served=True):
            kept, holdout = split
            is_fitted = fitted_to is not None and np.array_equal(fitted_to.seconds, kept.seconds)
            arrays, fitted_to = signals.arrays(kept, is_fitted), None
            first = first or _first_weights(arrays, goal)
            parts.append(examples_of(arrays, holdout, first, goal.random))
    arrays = signals.arrays(goal.events)
    first = first or _first_weights(arrays, goal)
    weights = start_weights = torch.from_numpy(np.column_stack(list(first.values())))
    if parts:
        weights = fit_weights(Examples.joined(parts), start_weights)
    if len(parts) > 1 and goal.may_use_trees:
        arrays |= fit_trees(parts[0], Examples.joined(parts[1:]), start_weights, weights)
    arrays["lists_own_items"] = np.array([goal.has_repeats])
    return arrays | {
        f"{WEIGHT}:{name}": each.numpy() for name, each in zip(first, weights.T.clone(), strict=True)
    }


def _first_weights(arrays: Arrays, goal: Goal) -> dict[str, np.ndarray]:
    """In the order of the names, which is also that of the trees' signals."""
    some = goal.events.take(np.argmax(goal.events.rating_z != 0, keepdims=True))
    history = Histories(some._replace(users=0 * some.users), some.users, goal.shape[1])
    names = Table(Signals(arrays), history).names
    for_everyone = np.eye(GATES, dtype=np.float32)[0]
    return {name: _FIRST_WEIGHTS.get(name, 0.0) * for_everyone for name in sorted(names)}
