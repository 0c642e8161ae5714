"""Private copies of a model, for the calls that write into it, so that no thread waits for another."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

from torch import Tensor, nn

from recbole_ext.models import registry
from recbole_ext.models.serving import Scorer


class Twins:
    """There are as many as were ever in use at once."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._idle: list[Scorer] = []

    @contextmanager
    def borrowed(self) -> Iterator[Scorer]:
        try:
            twin = self._idle.pop()
        except IndexError:
            twin = self.another()
        yield twin
        self._idle.append(twin)

    def another(self) -> Scorer:
        twin = copy(self._scorer)
        twin.model = self._copied(twin.model)
        return twin

    def _copied(self, value: Any) -> Any:
        """The built-in models write only into tables of users. All other tensors are shared."""
        data = self._scorer.dataset
        if isinstance(value, Tensor):
            is_of_users = value.shape[:1] in ((data.user_num,), (data.user_num + data.item_num,))
            if registry.is_built_in(data.config.model_class) and not is_of_users:
                return value
            return nn.Parameter(value.clone(), False) if isinstance(value, nn.Parameter) else value.clone()
        if isinstance(value, dict):
            entries = value.copy()
            for key, entry in entries.items():
                entries[key] = self._copied(entry)
            return entries
        if not isinstance(value, nn.Module):
            return value
        module = object.__new__(type(value))
        vars(module).update(self._copied(vars(value)))
        if vars(module).get("memo"):
            vars(module)["memo"] = {}
        return module
