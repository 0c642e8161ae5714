"""The ridge from a faded history to the next items, as a baseline has it and as a part of a network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_ext import distributed
from recbole_ext.data.datasets.history import HistoryDataset
from recbole_ext.lists.blend import walk
from recbole_ext.lists.content import nearest, weighed_features
from recbole_ext.lists.events import Events, spans
from recbole_ext.lists.fitting import Task, solve_and_rehearse
from recbole_ext.lists.history import HistoryLists, Shape
from recbole_ext.lists.links import scaled
from recbole_ext.ragged import firsts_of
from recbole_ext.run_settings import excludes_seen

_FIRST_HALF_LIFE = 3.0
_SCORES_AT_ONCE = 2**22
_LONGEST_HISTORY = 2000
# The knee is half the typical relevance of so many best items, for so many users.
_KNEE_ITEMS, _KNEE_USERS = 100, 200


@dataclass(frozen=True)
class Halving:
    """An event's weight halves with every so many later events."""

    half_life: float | Literal["auto"]

    @property
    def first_shape(self) -> Shape:
        return (_FIRST_HALF_LIFE if self.half_life == "auto" else self.half_life,)

    def retention(self, seconds: np.ndarray, later_events: np.ndarray, shape: Shape) -> np.ndarray:
        return 0.5 ** (later_events / shape[0])

    def learn(self, gains: Callable[[Shape], Tensor]) -> Shape:
        if self.half_life != "auto":
            return self.first_shape
        return (walk(_FIRST_HALF_LIFE, 1.6, lambda half_life: gains((half_life,))),)


class Histories(NamedTuple):
    """Each is the `lengths` items before its place in `ends`."""

    items: Tensor
    ends: Tensor
    lengths: Tensor

    @classmethod
    def of_windows(cls, items: Tensor, lengths: Tensor) -> "Histories":
        firsts = torch.arange(len(items), device=items.device) * items.shape[1]
        return cls(items.flatten(), firsts + lengths, lengths)

    def take(self, index: Tensor | slice) -> "Histories":
        return Histories(self.items, self.ends[index], self.lengths[index])

    def events(self) -> Events:
        lengths = self.lengths.cpu().numpy().clip(max=_LONGEST_HISTORY)
        row, places = spans(self.ends.cpu().numpy() - lengths, lengths)
        items = self.items[torch.from_numpy(places).to(self.items.device)].cpu().numpy()
        return _events(row, items).take(items > 0)


class ItemLinks(HistoryLists):
    """It is solved by the code of TAMMF's lists, with `Halving` in place of the forgetting curve."""

    def __init__(self, items: int, half_life: float | Literal["auto"] = "auto") -> None:
        super().__init__(items, Halving(half_life))

    def solve(self, dataset: HistoryDataset, ends: Tensor | None = None) -> "ItemLinks":
        """Fit all training events. The links returned know only those before each user's place in `ends`."""
        events, config, held = _training_events(dataset), dataset.config, None
        if ends is not None:
            counts = np.bincount(events.users, minlength=dataset.user_num)
            held = events.later_events() < (counts - (ends - dataset.starts[:-1]).numpy())[events.users]
        task = Task(
            (dataset.user_num, self.items),
            by_time=True,
            wanted=np.ones(len(events.users), bool),
            seed=config["seed"],
            memory=self.memory,
            has_repeats=not excludes_seen(config),
            is_of_next_item="LS" in config["eval_args"]["split"],
        )
        self.arrays, rehearsed = distributed.broadcast(solve_and_rehearse(events, task, held))
        rehearsal = ItemLinks(self.items)
        rehearsal.arrays = rehearsed or self.arrays
        self.arrays["knee"] = rehearsal.arrays["knee"] = self._knee(events)
        return rehearsal

    def liken(self, dataset: HistoryDataset, counts: list[sparse.csr_array], curve: Shape) -> None:
        """In place of a ridge, link each item to the training items most like it in `counts` of features."""
        events = _training_events(dataset)
        is_trained = np.bincount(events.items, minlength=self.items) > 0
        features = weighed_features(counts, np.flatnonzero(is_trained))
        assert features is not None
        sources = scaled(features, is_trained)
        sources.eliminate_zeros()
        self.arrays = {
            "faded_links": nearest(features, sources),
            "prior": np.zeros(self.items, np.float32),
            "liking_slope": np.zeros(1),
            "curve": np.array(curve or (_FIRST_HALF_LIFE,)),
        }
        self.arrays["knee"] = self._knee(events)

    def _knee(self, events: Events) -> np.ndarray:
        users = np.unique(events.users)
        users = users[:: len(users) // _KNEE_USERS + 1]
        scores = torch.from_numpy(self.scores(events.of_users(users), len(users))[:, np.unique(events.items)])
        best = scores.topk(min(_KNEE_ITEMS, scores.shape[1])).values.numpy()
        return np.array([np.median(best[best > 0]) / 2 if (best > 0).any() else 1.0])

    def relevance(self, histories: Histories) -> Tensor:
        """[history, item]. It is 0 until the links are solved."""
        count, device = len(histories.ends), histories.ends.device
        if not self.is_solved:
            return torch.zeros(count, self.items, device=device)
        return torch.from_numpy(self.scores(histories.events(), count)).float().to(device)

    def relevance_of(self, histories: Histories, items: Tensor) -> Tensor:
        """`items` is [history, candidate]. Neighbouring rows that share a history share its scores."""
        _, row, counts = (2 * histories.ends + (histories.lengths == 0)).unique_consecutive(
            return_inverse=True, return_counts=True
        )
        firsts, step = firsts_of(counts), max(1, _SCORES_AT_ONCE // self.items)
        relevance = torch.empty(items.shape, device=items.device)
        for start in range(0, len(firsts), step):
            some = slice(int(firsts[start]), int((firsts + counts)[start : start + step][-1]))
            scores = self.relevance(histories.take(firsts[start : start + step]))
            relevance[some] = scores[row[some, None] - start, items[some]]
        return relevance

    def as_logits(self, relevance: Tensor) -> Tensor:
        """sign(r) log(1 + |r| / knee), as a ridge estimates shares and a network their logarithms."""
        if not self.is_solved:
            return relevance
        return relevance.abs().div_(float(self.arrays["knee"][0])).log1p_().copysign_(relevance)


def _training_events(dataset: HistoryDataset) -> Events:
    rows = dataset.training_events()
    return _events(rows[dataset.uid_field].numpy(), rows[dataset.iid_field].numpy())


def _events(users: np.ndarray, items: np.ndarray) -> Events:
    """They are in order already, and neither ratings nor times count."""
    return Events(users, items, np.zeros(len(users)), np.zeros(len(users)))
