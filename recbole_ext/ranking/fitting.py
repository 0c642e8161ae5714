"""Fits a ranker. Settings and weights are chosen with some training rows held out, and then all are used."""

import numpy as np

from recbole_ext.common.arrays import Arrays
from recbole_ext.ranking.counting import guest_prior
from recbole_ext.ranking.fading import Halving, Weighing
from recbole_ext.ranking.goal import Goal
from recbole_ext.ranking.holdout import hold_out
from recbole_ext.ranking.ranker import Ranker
from recbole_ext.ranking.signals import SIGNALS
from recbole_ext.ranking.signals.base import RATING_SLOPES
from recbole_ext.ranking.signals.cross_domain import fit_neighbours
from recbole_ext.ranking.timed.fitting import fit_at_cuts
from recbole_ext.ranking.timed.ranker import TimedRanker


def fit_ranker(goal: Goal) -> Ranker:
    if goal.source is not None:
        # A cold user has no history for the other signals to read.
        return Ranker(fit_neighbours(goal))
    kind_weights = None if goal.kind_weights is None else goal.kind_weights.copy()
    weighing = Weighing(
        RATING_SLOPES[0], next(iter(goal.curves), Halving()), kind_weights, goal.learns_at_cuts
    )
    if goal.learns_at_cuts:
        return TimedRanker(fit_at_cuts(goal, weighing))
    signals = [kind(goal, weighing) for kind in SIGNALS if kind.applies(goal)]
    weights = np.array([signal.name == "ridge" for signal in signals], np.float32)
    if split := hold_out(goal):
        kept, holdout = split
        for signal in signals:
            signal.fit(kept, holdout)
        candidates = holdout.candidates([signal.score for signal in signals])
        weights = candidates.weights([signal.first_share for signal in signals])
        for signal in signals:
            signal.calibrate(holdout, list(zip(signals, weights, strict=True)))

    arrays: Arrays = {}
    for signal, weight in zip(signals, weights, strict=True):
        signal.add_to(arrays, goal.events, weight)
    for signal in signals:
        signal.finish(arrays)
    if goal.has_times:
        arrays["guest_prior"] = guest_prior(goal)
    return Ranker(arrays | weighing.as_arrays())
