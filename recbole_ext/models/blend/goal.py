"""What a run asks of its blend."""

from logging import getLogger
from typing import Any

import numpy as np

from recbole_ext.common.settings import PERIOD, excludes_seen
from recbole_ext.data.datasets.meaning import EventMeaning
from recbole_ext.data.datasets.rating import RatingDataset
from recbole_ext.models.base import Model
from recbole_ext.models.blend.content import read_features
from recbole_ext.ranking.fading import Curve, Forgetting, Halving
from recbole_ext.ranking.features import tf_idf
from recbole_ext.ranking.goal import Goal

# Ratings are in single precision.
_ROUNDING = 5e-5
_PERIOD_SHARES = (0.04, 0.15)


def goal_of(model: Any, train: Any) -> Goal:
    config, histories = train.config, model.blend_histories
    # Only the settings that a built-in model declares, since a user's class may have any.
    own = dict(getattr(model, "settings", {})) if isinstance(model, Model) else {}
    split, least = config["eval_args"], config["relevant_rating"]
    by_time = split["order"] == "TO"
    goal = Goal(
        histories.trained,
        (train.user_num, train.item_num),
        config["seed"],
        least_rating_z=-np.inf if least is None else histories.rating_z(least - _ROUNDING),
        by_time=by_time,
        by_date=by_time and histories.has_times and split["group_by"] != "user",
        is_of_next_item=by_time and "LS" in split["split"],
        has_repeats=not excludes_seen(config),
        curves=_curves(own, histories.has_times),
        learns_curve=own.get("half_life", "auto") == "auto",
        ridge_strength=None if own.get("ridge_strength", "auto") == "auto" else own["ridge_strength"],
        links_by_users=own.get("item_links", True),
        source=histories.source,
        neighbours=own.get("list_neighbours", Goal.neighbours),
        neighbour_search=own.get("neighbour_search", Goal.neighbour_search),
        attends_to_neighbours=own.get("encoder") != "mean",
    )
    _add_the_events_meaning(goal, EventMeaning(config))
    goal.has_times, goal.targets = (
        histories.has_times and bool(np.ptp(goal.events.seconds)),
        config["targets"] or PERIOD,
    )
    if goal.by_date and "RS" in split["split"]:
        shares = split["split"]["RS"]
        goal.period_share = float(np.clip(shares[-1] / sum(shares[:-1]), *_PERIOD_SHARES))
    goal.learns_at_cuts = goal.by_date and goal.has_times and getattr(model, "learns_at_cuts", True)
    goal.may_use_trees = own.get("use_trees", True)
    if goal.source is None and own.get("attribute_links", True):
        parts = model.item_features(train) if isinstance(model, Model) else None
        parts = read_features(train) if parts is None else parts
        goal.features = tf_idf(parts) if parts else None
    if not goal.learns_curve and not by_time:
        getLogger().warning("half_life has no effect, because nothing fades after a random split.")
    if goal.features is None and isinstance(train, RatingDataset) and train.protocol.holds_out_items:
        getLogger().warning("The blend has no labels or text of the items, so it cannot tell new ones apart.")
    return goal


def _add_the_events_meaning(goal: Goal, meaning: EventMeaning) -> None:
    if goal.events.kinds is not None:
        goal.target_kinds, goal.learns_kind_weights = meaning.is_target_kind, meaning.learns_weights
        goal.kind_weights = np.ones(1 + len(meaning.kinds)) if meaning.learns_weights else meaning.weights


def _curves(own: dict[str, Any], has_times: bool) -> list[Curve]:
    if not own.get("time_decay", True):
        return []
    if own.get("half_life", "auto") != "auto":
        return [Halving(own["half_life"])]
    if "curve_k" in own:
        return [Forgetting(c=own["curve_c"], k=own["curve_k"])]
    return [Forgetting(), Halving()] if has_times else [Halving()]
