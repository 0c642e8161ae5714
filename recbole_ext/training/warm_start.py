"""Starting a refit from the weights of the model before it."""

from logging import getLogger
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from recbole_ext.common.arrays import under
from recbole_ext.data.datasets.stored import StoredDataset
from recbole_ext.models import registry
from recbole_ext.models.base import Model
from recbole_ext.training.model_folder import Contents
from recbole_ext.training.saved_model import TRAINED

from recbole.config import Config
from recbole.utils import ModelType

# Of the users or the items: the earlier numbers of those kept, how many there were, and how many there are.
_Side = tuple[Tensor, set[int], int]


def can_start_warm(config: Config) -> bool:
    """The others solve their weights, or the vectors that their weights read, from nothing."""
    model = config.model_class
    is_solved = getattr(model, "is_solved_at_once", False) or config["MODEL_TYPE"] == ModelType.TRADITIONAL
    return not (is_solved or registry.needs_source(model))


@torch.no_grad()
def start_from(contents: Contents, previous: Any, earlier: StoredDataset, model: Any, train: Any) -> None:
    """`train` numbers first those ids that `earlier` had too, in the order that they had there."""
    weights = under(TRAINED, contents.tensors) or dict(previous.named_parameters())
    sides: list[_Side] = []
    for field in (train.uid_field, train.iid_field):
        then, now = (pd.Index(each.field2id_token[field][1:], dtype=object) for each in (earlier, train))
        kept = torch.tensor([0, *(1 + then.get_indexer(now[now.isin(then)]))])
        counts = {len(then) + 1, earlier.trained_users} if field == train.uid_field else {len(then) + 1}
        sides.append((kept, counts, len(now) + 1))
    parameters = dict(model.named_parameters())
    left = [name for name, new in parameters.items() if not _carried(weights.get(name), new, sides)]
    if isinstance(model, Model):
        model.inherit(previous, sides[1][0])
    elif left:
        getLogger().warning(
            f"These weights have changed their shape, and start at random: {', '.join(left)}. "
            "Give more epochs, or leave out warm_start."
        )


def _carried(old: Tensor | None, new: Tensor, sides: list[_Side]) -> bool:
    """An axis is of users or of items if it had their number, and has it now, or one more for a mask."""
    if old is None or old.dim() != new.dim():
        return False
    source, target = old.to(new.device), new
    for axis, (then, now) in enumerate(zip(old.shape, new.shape, strict=True)):
        for kept, counts, count in sides:
            if (extra := now - count) in (0, 1) and then - extra in counts:
                if extra and old.select(axis, -1).shape == new.select(axis, -1).shape:
                    new.select(axis, -1).copy_(old.select(axis, -1))
                source = source.index_select(axis, kept[kept < then - extra].to(new.device))
                target = target.narrow(axis, 0, source.shape[axis])
                break
        else:
            if then != now:
                return False
    target.copy_(source)
    return True
