"""Fits a ranker. Settings and weights are chosen with some training rows held out, and then all are used."""

import numpy as np

from recbole_ext.ranking.fading import Halving, Weighing
from recbole_ext.ranking.goal import Goal
from recbole_ext.ranking.holdout import hold_out
from recbole_ext.ranking.ranker import Ranker
from recbole_ext.ranking.signals import SIGNALS
from recbole_ext.ranking.signals.base import RATING_SLOPES, Arrays
from recbole_ext.ranking.signals.cross_domain import CrossDomainNeighbours


def fit_ranker(goal: Goal) -> Ranker:
    if goal.source is not None:
        # A cold user has no history for the other signals to read.
        return Ranker(CrossDomainNeighbours.fit(goal).arrays)
    weighing = Weighing(RATING_SLOPES[0], next(iter(goal.curves), Halving()))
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
    about = {"rating_slope": [weighing.rating_slope], "curve": weighing.curve}
    return Ranker(arrays | {name: np.array(values, float) for name, values in about.items()})
