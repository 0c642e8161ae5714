"""What the runtime must know of a model that PyTorch has built."""

from typing import Any

import numpy as np

from recbole_ext.common.json_values import jsonable
from recbole_ext.common.settings import has_own_data
from recbole_ext.data.datasets.meaning import reads_unwanted_events
from recbole_ext.data.passed_pairs import SETTLED
from recbole_ext.models.blend.choice import has_blend, label_of
from recbole_ext.models.rating_model import RatingBase, RatingModel
from recbole_ext.models.serving import Scorer
from recbole_ext.runtime.domain import SETTINGS
from recbole_ext.runtime.model import ModelData
from recbole_ext.runtime.traits import Marks, Traits
from recbole_ext.training.journal import Journal
from recbole_ext.training.model_folder import Contents

_OF_ROWS = ("events.", "source.", "passed.")


def described(scorer: Scorer, contents: Contents) -> ModelData:
    arrays = {name: each.numpy() for name, each in contents.tensors.items() if name.startswith(_OF_ROWS)}
    data, settled = scorer.dataset, arrays.get(SETTLED, np.zeros(0, np.int64))
    is_read = ~scorer.unscored_items[data.events[data.iid_field]]
    has_no_history = data.events[data.uid_field][is_read].bincount(minlength=data.user_num) == 0
    marks = Marks(
        (scorer.unscored_users | (scorer.untrained_users & has_no_history)).numpy(),
        scorer.unscored_items.numpy(),
        data.untrained(data.iid_field).numpy() & (not scorer.scores_by_description),
        np.union1d(settled, Journal.of(contents).settled)
        if contents.manifest["updates"]
        else np.sort(settled),
    )
    return ModelData(contents.manifest, arrays, _traits(scorer), marks)


def _traits(scorer: Scorer) -> Traits:
    model, data, config = scorer.model, scorer.dataset, scorer.dataset.config
    rankers = model.added_blend.rankers.values() if hasattr(model, "added_blend") else ()
    needs_ratings = isinstance(model, RatingBase) and data.has_ratings
    ranks = has_blend(config) or getattr(model, "has_trained_head", False) or config["tested_as"] == "FM"
    return Traits(
        label=label_of(config),
        config=_settings(config),
        source_config=None if scorer.history_data is data else _settings(scorer.history_data.config),
        row_fields=data.row_fields,
        gives_ratings=bool(scorer.gives_ratings),
        has_lists=bool(scorer.has_lists),
        needs_ratings=needs_ratings,
        # A blend reads any ratings that there are, and takes the others for the mean.
        reads_ratings=needs_ratings or (data.has_ratings and has_blend(config)),
        reads_baskets=any("by_baskets" in ranker.arrays for ranker in rankers),
        reads_unwanted_events=bool(reads_unwanted_events(config)),
        takes_new_users=bool(scorer.takes_new_users),
        scores_by_description=bool(scorer.scores_by_description),
        keeps_training_first=isinstance(model, RatingBase),
        has_rounded_times=not has_own_data(config),
        has_weak_lists=isinstance(model, RatingModel) and not ranks,
    )


def _settings(config: Any) -> dict[str, Any]:
    return jsonable({key: config[key] for key in SETTINGS})
