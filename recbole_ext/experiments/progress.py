"""How far a comparison has come, and how long the rest may take."""

import sys
from collections import defaultdict
from statistics import mean
from threading import Event, Thread
from time import monotonic
from typing import Self

from tqdm import tqdm

from recbole_ext.experiments.entries import Entry
from recbole_ext.experiments.runs import Outcome, RunRequest


class Progress:
    """A line for each finished run. On a terminal, a bar below them also shows what is running."""

    def __init__(self) -> None:
        self.workers, self._done = 1, 0
        # By data set and label, since one model's runs take alike.
        self._left: dict[tuple[str, str], int] = {}
        self._seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._running: dict[str, tuple[tuple[str, str], float]] = {}
        self._epoch, self._closed = "", Event()

    def __enter__(self) -> Self:
        form = "|{bar:10}| {n}/{total}, {elapsed} so far{desc}"
        self._bar = tqdm(total=1, bar_format=form, leave=False, dynamic_ncols=True, disable=None)
        self._clock = Thread(target=self._tick, daemon=True)
        self._clock.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._clock.join()
        self._bar.close()

    @property
    def left(self) -> int:
        return sum(self._left.values())

    def expect(self, entry: Entry, requests: int) -> None:
        self._left = self._left | {_row_of(entry): requests}

    def begin(self, request: RunRequest) -> None:
        self._running, self._epoch = self._running | {request.name: (_row_of(request.entry), monotonic())}, ""

    def show_epoch(self, epoch: int) -> None:
        self._epoch = f"epoch {epoch}"

    def finish(self, request: RunRequest, outcome: Outcome) -> None:
        self._running = {name: begun for name, begun in self._running.items() if name != request.name}
        self._done, self._epoch = self._done + 1, ""
        self.expect(request.entry, max(self._left[_row_of(request.entry)] - 1, 0))
        if not outcome.error:
            self._seconds[_row_of(request.entry)].append(outcome.seconds)

    def report(self, request: RunRequest, ending: str) -> None:
        line = f"[{self._done}/{self._done + self.left}] {request.name}: {ending}"
        self.say(f"{line} ({left})" if (left := self.time_left()) else line)

    def say(self, line: str) -> None:
        tqdm.write(line, sys.stderr)

    def time_left(self) -> str:
        """A model that has not yet been timed counts as the mean of the others, but may take longer."""
        usual = {row: mean(seconds) for row, seconds in list(self._seconds.items()) if seconds}
        if not usual or not self.left:
            return ""
        each = {row: usual.get(row, mean(usual.values())) for row in self._left}
        seconds = sum(each[row] * count for row, count in self._left.items())
        seconds -= sum(min(monotonic() - start, each[row]) for row, start in self._running.values())
        is_known = all(row in usual for row, count in self._left.items() if count)
        shown = tqdm.format_interval(max(seconds, 1) / min(self.workers, self.left))
        return f"about {shown} left" if is_known else f"{shown} or more left"

    def _tick(self) -> None:
        while not self._bar.disable and not self._closed.wait(0.5):
            self._bar.n, self._bar.total = self._done, max(self._done + self.left, 1)
            parts = self.time_left(), self._epoch, "; ".join(self._running)
            self._bar.set_description_str("".join(f", {part}" for part in parts if part))


def _row_of(entry: Entry) -> tuple[str, str]:
    return str(entry.settings.get("dataset")), entry.label
