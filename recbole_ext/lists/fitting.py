"""Solves `HistoryLists`. Settings are chosen with some training rows held out, and then all rows are used."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_ext.lists import links
from recbole_ext.lists.blend import best_of, constant, product, walk
from recbole_ext.lists.content import Content, solve_content
from recbole_ext.lists.events import Events, spans
from recbole_ext.lists.history import SPAN, Memory, Shape, faded, weighed
from recbole_ext.lists.holdout import SHARE, Holdout, held_by_date, held_events, holdout

# An event counts e to the power of this, times its standardised rating.
_LIKING_SLOPES = (0.1, 0.25, 0.5)
# Neighbouring moments have nearly the same history, so on larger data only some are taken.
_FEWEST_MOMENTS, _LONGEST_STRIDE = 40_000, 8
_MOST_MOMENTS, _MOMENTS_AT_ONCE = 2**20, 2**15
_FOLLOWING_SHARE, _MOST_FOLLOWING = 0.05, 10
# The cost of a user grows with the square of the history.
_LONGEST_HISTORY = 2000

# From the strength of a ridge to its links.
Ridge = Callable[[float], sparse.csr_array]
Arrays = dict[str, np.ndarray | sparse.csr_array]


class Task(NamedTuple):
    """What the lists are for. `wanted` says of each training event whether a list should find its like."""

    shape: tuple[int, int]
    by_time: bool
    wanted: np.ndarray
    seed: int
    memory: Memory | None = None
    # A row of unit length for each item: its words, or its fields.
    features: sparse.csr_array | None = None
    # Whether a list may hold the user's own items, and whether only the very next event is to be found.
    has_repeats: bool = False
    is_of_next_item: bool = False
    # Whether all users are cut at one moment.
    by_date: bool = False


class _Choices(NamedTuple):
    strength: float = 300.0
    liking_slope: float = _LIKING_SLOPES[0]
    curve: Shape = ()
    faded_strength: float = 100.0


class _Blend(NamedTuple):
    """Each signal's weight, and the offset and factor that put the scores of content on the blend's scale."""

    weights: dict[str, float]
    offset: float = 0.0
    factor: float = 1.0


class _Signals:
    """The links that some events give, by name. Those that start with `faded` are for faded histories."""

    def __init__(self, events: Events, wanted: np.ndarray, task: Task, content: Content | None) -> None:
        is_recent = events.later_events() < _LONGEST_HISTORY
        self._events, self._wanted, self._task = events.take(is_recent), wanted[is_recent], task
        self._picks, self._content = self._events.matrix(task.shape), content
        self.popularity = self._events.take(self._wanted).matrix(task.shape).sum(axis=0)
        self._covered = links.commonest(self._picks.sum(axis=0))
        self.ridge = cache(self._item_ridge())
        self.following = cache(self._following)
        self.links = cache(self._links)

    def _links(self, choices: _Choices) -> dict[str, sparse.csr_array]:
        found = {"ridge": self.ridge(choices.strength), "neighbours": links.neighbour_links(self._picks)}
        if self._content:
            found["content"] = self._content.links
        if choices.curve:
            ridge, neighbours = self.following(choices.curve)
            found |= {"faded ridge": ridge(choices.faded_strength), "faded neighbours": neighbours()}
        if self._task.has_repeats:
            again = sparse.eye_array(self._task.shape[1], dtype=np.float32, format="csr")
            found |= {"again": again} | ({"faded again": again} if choices.curve else {})
        return found

    def _item_ridge(self) -> Ridge:
        covered, picks = self._covered, self._picks[:, self._covered]
        square, targets = links.gram(picks, picks), None
        if not self._wanted.all():
            targets = links.gram(picks, self._events.take(self._wanted).matrix(self._task.shape)[:, covered])
        return lambda strength: self._as_links(links.self_excluding_ridge(square, strength, targets))

    def _following(self, curve: Shape) -> tuple[Ridge, Callable[[], sparse.csr_array]]:
        """From the faded history at many moments to the items that came next."""
        events, items = self._events, self._task.shape[1]
        later, counts = events.later_events(), np.bincount(events.users)[events.users]
        moments = np.flatnonzero(later > 0)
        if self._task.is_of_next_item:
            # Each moment has a target of its own.
            moments = moments[:: len(moments) // _MOST_MOMENTS + 1]
        else:
            moments = moments[
                :: min(len(moments) // _FEWEST_MOMENTS + 1, max(_LONGEST_STRIDE, len(moments) // 2**18))
            ]
        remembered = (counts - later)[moments].clip(max=SPAN)
        most = 1 if self._task.is_of_next_item else _MOST_FOLLOWING
        ahead = np.minimum(later, (_FOLLOWING_SHARE * counts).clip(1, most).astype(int))[moments]
        row, coming = spans(moments + 1, ahead)
        following = (
            events.take(coming)
            ._replace(users=row)
            .matrix((len(moments), items), ahead[row] ** -0.5 * self._wanted[coming])
        )

        def histories() -> Iterator[tuple[slice, sparse.csr_array]]:
            """In blocks, and anew for each use, since they are up to `SPAN` times the size of the events."""
            for start in range(0, max(len(moments), 1), _MOMENTS_AT_ONCE):
                some = slice(start, start + _MOMENTS_AT_ONCE)
                yield some, self._faded_histories(moments[some], remembered[some], curve)

        def neighbours() -> sparse.csr_array:
            after = links.unit_rows(following.T.tocsr()).T.tocsr()
            return links.neighbours_of_blocks(((block, after[some]) for some, block in histories()), items)

        square, moved = (torch.zeros(len(self._covered), len(self._covered)) for _ in range(2))
        for some, block in histories():
            inputs = block[:, self._covered]
            square += links.gram(inputs, inputs)
            moved += links.gram(inputs, following[some][:, self._covered])
        return cache(lambda strength: self._as_links(links.inverse(square, strength) @ moved)), neighbours

    def _faded_histories(self, moments: np.ndarray, remembered: np.ndarray, curve: Shape) -> sparse.csr_array:
        events, memory, shape = self._events, self._task.memory, (len(moments), self._task.shape[1])
        assert memory is not None
        row, past = spans(moments + 1 - remembered, remembered)
        kept = memory.retention(
            events.seconds[moments[row]] - events.seconds[past], moments[row] - past, curve
        )
        return links.unit_rows(events.take(past)._replace(users=row).matrix(shape, kept))

    def _as_links(self, weights: Tensor) -> sparse.csr_array:
        return links.strongest_of_dense(weights, self._covered, self._covered, self._task.shape[1])


def solve_lists(events: Events, task: Task) -> Arrays:
    """The arrays of `HistoryLists`."""
    return solve_and_rehearse(events, task)[0]


def solve_and_rehearse(
    events: Events, task: Task, held: np.ndarray | None = None
) -> tuple[Arrays, Arrays | None]:
    """If `held` marks the events to hold out, the second arrays are those that the other events give."""
    random = np.random.default_rng(task.seed)
    is_known = np.bincount(events.items, minlength=task.shape[1]) > 0
    content = None
    if task.features is not None and task.features[np.flatnonzero(is_known)].nnz:
        content = solve_content(events, task.features, task.wanted, random)

    keeps_rehearsal, rehearsed = held is not None, None
    if held is None and task.by_date:
        held = held_by_date(events)
    if held is None:
        held = held_events(events, task.by_time, random, 0 if task.is_of_next_item else SHARE)
    choices, blend = _Choices(), _Blend({"popularity": 1e-3, "ridge": 1.0})
    targets = events.take(held & task.wanted & np.isin(events.users, events.users[~held]))
    if len(targets.users):
        rehearsal = holdout(events.take(~held), targets, is_known, random, task.has_repeats)
        signals = _Signals(events.take(~held), task.wanted[~held], task, content)
        choices = _choose(signals, rehearsal, task)
        blend = _blend(signals, choices, rehearsal, task, content)
        if keeps_rehearsal:
            rehearsed = _arrays(signals, choices, blend, content, is_known)
        del signals
    return _arrays(_Signals(events, task.wanted, task, content), choices, blend, content, is_known), rehearsed


def _arrays(
    signals: _Signals, choices: _Choices, blend: _Blend, content: Content | None, is_known: np.ndarray
) -> Arrays:
    found = signals.links(choices)
    arrays = {
        name: links.blended(list(parts.values()), (blend.weights.get(part, 0) for part in parts))
        for name, is_faded in (("links", False), ("faded_links", True))
        if (parts := {part: each for part, each in found.items() if part.startswith("faded") == is_faded})
    }
    prior = blend.weights["popularity"] * signals.popularity
    if content:
        # An item with no events gets the score that its features lead one to expect.
        of_new = links.scaled(content.links, columns=blend.factor * ~is_known)
        arrays["links"] = links.scaled(arrays["links"], columns=is_known) + of_new
        prior = np.where(is_known, prior, blend.offset + blend.factor * content.prior)
    facts = {
        "liking_slope": [choices.liking_slope],
        "curve": choices.curve,
        "strengths": [choices.strength, choices.faded_strength],
    }
    return (
        arrays
        | {"prior": prior.astype(np.float32)}
        | {name: np.array(values, float) for name, values in facts.items()}
    )


def _inputs(held: Holdout, task: Task, choices: _Choices, is_faded: bool) -> sparse.csr_array:
    fading = faded(held.history, task.memory, choices.curve) if is_faded and task.memory else 1.0
    return weighed(held.history, held.shape, choices.liking_slope, fading)


def _choose(signals: _Signals, held: Holdout, task: Task) -> _Choices:
    def gains(found: sparse.csr_array, is_faded: bool = False, **changes: Any) -> Tensor:
        return held.trial.alone(product(_inputs(held, task, choices._replace(**changes), is_faded), found))

    choices = _Choices()
    choices = choices._replace(
        strength=walk(choices.strength, 3, lambda strength: gains(signals.ridge(strength)))
    )
    ridge = signals.ridge(choices.strength)
    slope = best_of(choices.liking_slope, _LIKING_SLOPES[1:], lambda slope: gains(ridge, liking_slope=slope))
    choices = choices._replace(liking_slope=slope)
    # After a random split a target is as likely to follow an old event as the latest, so nothing fades.
    if task.memory is None or not task.by_time:
        return choices
    choices = choices._replace(curve=task.memory.first_shape)
    solve = signals.following(choices.curve)[0]
    choices = choices._replace(
        faded_strength=walk(choices.faded_strength, 3, lambda strength: gains(solve(strength), True))
    )
    first = solve(choices.faded_strength)
    return choices._replace(curve=task.memory.learn(lambda curve: gains(first, True, curve=curve)))


def _blend(
    signals: _Signals, choices: _Choices, held: Holdout, task: Task, content: Content | None
) -> _Blend:
    found, users = signals.links(choices), held.shape[0]
    named = {"popularity": constant(signals.popularity, users)}
    named |= {
        name: product(_inputs(held, task, choices, name.startswith("faded")), each)
        for name, each in found.items()
    }
    first = {"popularity": 1 / 16, "ridge": 1, "neighbours": 1 / 4, "faded ridge": 1}
    weights = held.trial.weights(
        held.trial.narrow(list(named.values())), [first.get(name, 0) for name in named]
    )
    # A user with no history gets the popular items, and so does a tie.
    weights[0] = max(weights[0], 1e-3 / signals.popularity.max(initial=1))
    by_name = dict(zip(named, weights.tolist(), strict=True))
    if content is None:
        return _Blend(by_name)

    some = slice(0, max(1, 2**21 // task.shape[1]))
    counted = (held.trial.seen[some].toarray() == 0) & held.trial.allowed
    blend = sum(by_name[name] * signal(some)[counted] for name, signal in named.items())
    expected = (named["content"](some) + content.prior)[counted]
    if not (len(expected) and np.std(blend) and expected.std()):
        return _Blend(by_name)
    # Even where content says little, it orders the new items among themselves.
    factor = max(np.corrcoef(blend, expected)[0, 1], 0.05) * np.std(blend) / expected.std()
    return _Blend(by_name, np.mean(blend) - factor * expected.mean(), factor)
