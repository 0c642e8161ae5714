"""A saved model as it serves. Its test also scored users and items that have no training row."""

from recbole_ext.models.base import freeze
from recbole_ext.models.recbole_serving import scorer_for
from recbole_ext.models.serving import Scorer
from recbole_ext.models.twins import Twins
from recbole_ext.training import saved_model
from recbole_ext.training.model_folder import Contents


def settled(scorer: Scorer, contents: Contents) -> Scorer:
    """No history has an untrained item, and an untrained user is solved as a new one."""
    data = scorer.dataset
    is_read = ~scorer.unscored_items[data.events[data.iid_field]]
    if not is_read.all():
        of_events = {
            name: column[is_read]
            for name, column in contents.tensors.items()
            if name.startswith(("events.", "row_feat."))
        }
        served = scorer_for(*saved_model.build(Contents(contents.manifest, contents.tensors | of_events)))
    elif scorer.untrained_users.any():
        served = Twins(scorer).another()
    else:
        return scorer
    served.settle()
    freeze(served.model)
    return served
