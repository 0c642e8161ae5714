"""The order of a comparison's work: each model's trials one after another, and then its runs."""

import re
from collections import deque
from contextlib import closing
from itertools import chain, zip_longest
from math import prod
from pathlib import Path

from recbole_ext.common.errors import TrainingError
from recbole_ext.common.files import make_writable, write_text
from recbole_ext.experiments import spaces
from recbole_ext.experiments.entries import Entry
from recbole_ext.experiments.identity import run_key
from recbole_ext.experiments.kept_runs import KeptRun, keep
from recbole_ext.experiments.plan import Plan, Row
from recbole_ext.experiments.progress import Progress
from recbole_ext.experiments.runs import Outcome, RunRequest
from recbole_ext.experiments.study import Study, study_key
from recbole_ext.experiments.workers import carry_out_all


class Schedule:
    """Fills in the plan's rows. Two labels with the same settings share their trials and their runs."""

    def __init__(self, plan: Plan, trials: int, out: Path) -> None:
        self._plan, self._trials, self._out, self._progress = plan, trials, out, Progress()
        self._queue: deque[RunRequest] = deque()
        self._searches: dict[Path, tuple[Study, list[Row]]] = {}
        # By the name of its run, the folder of each search that has a trial under way.
        self._asked: dict[str, Path] = {}
        self._rows_of_run: dict[Path, list[Row]] = {}

    def carry_out(self, jobs: int, scheduler: str | None) -> None:
        try:
            with self._progress:
                self._begin()
                with closing(carry_out_all(self._queue, jobs, scheduler, self._progress)) as finished:
                    for request, outcome in finished:
                        self._progress.finish(request, outcome)
                        (self._after_trial if request.is_trial else self._after_run)(request, outcome)
        finally:
            for folder in self._asked.values():
                self._searches[folder][0].abandon()

    def _begin(self) -> None:
        for row in self._plan.rows:
            if row.error:
                self._progress.say(f"{self._plan.name_of(row)} is left out. {row.error}")
        # A misspelt setting should not wait for the report, which may be hours away.
        named = (row for row in self._plan.rows if row.label in self._plan.named and not row.error)
        for warning in dict.fromkeys(each for row in named for each in row.entry.config().warnings):
            self._progress.say(f"warning: {warning}")
        untuned = [row for row in self._plan.rows if not row.error and not self._join_search(row)]
        # Seed by seed, so that the time left is soon known for every model.
        self._queue.extend(filter(None, chain(*zip_longest(*map(self._missing_runs, untuned)))))
        for folder in self._searches:
            self._go_on_searching(folder)
        left = self._progress.left
        self._progress.say(
            f"Trials and runs to do: {left}."
            if self._trials or self._searches
            else f"Runs to do: {left} of {len(self._rows_of_run)}."
        )

    def _join_search(self, row: Row) -> bool:
        entry = row.entry.with_settings(seed=self._plan.seeds[0])
        if row.space:
            self._search(row, entry, row.space, prod(map(len, row.space.values())))
            return True
        if not self._trials:
            return False
        config = entry.config()
        if not spaces.unfixed_space(entry):
            if spaces.shipped_space(config):
                row.notes.append("Not tuned, because all that it searches is fixed.")
            return False
        try:
            space = spaces.space_for(entry, None)
        except ValueError as error:
            row.error = str(error)
            return True
        for doubt in spaces.doubts_about_shipped_space(entry):
            if not any(doubt in other.notes for other in self._plan.rows):
                self._progress.say(f"warning: {doubt}")
            row.notes.append(doubt)
        self._search(row, entry, space, self._trials)
        return True

    def _search(self, row: Row, entry: Entry, space: spaces.Space, trials: int) -> None:
        name = re.sub(r"[^\w-]", "_", f"{entry.config()['model']}-{row.dataset}-{study_key(entry, space)}")
        if (folder := self._out / "tuning" / name) not in self._searches:
            make_writable(folder, "--out")
            self._searches[folder] = Study(entry, space, trials, folder, exact=True), []
        self._searches[folder][1].append(row)

    def _go_on_searching(self, folder: Path) -> None:
        study, rows = self._searches[folder]
        if left := study.left:
            self._progress.expect(rows[0].entry, left + len(self._plan.seeds))
            entry, earlier = study.ask()
            if rows[0].space:
                # A paper's rival may start slowly at its best point, so no trial of it is pruned.
                earlier = []
            request = self._request(rows[0], entry, f"trial {study.number}")
            self._asked[request.name] = folder
            self._queue.append(request._replace(is_trial=True, earlier_trials=earlier))
            return
        try:
            tuning = study.conclude()
        except TrainingError as error:
            self._give_up(rows, str(error))
            return
        for row in rows:
            row.tuning, row.entry = tuning, row.entry.with_settings(**tuning.settings)
            row.notes += tuning.notes
            self._queue.extend(self._missing_runs(row))

    def _after_trial(self, request: RunRequest, outcome: Outcome) -> None:
        study, rows = self._searches[folder := self._asked.pop(request.name)]
        if outcome.validation:
            self._progress.report(request, study.tell(outcome.validation))
            self._go_on_searching(folder)
            return
        write_text(log := folder / f"trial-{study.number}.txt", outcome.files.get("log.txt", b"").decode())
        if study.tell_failure(str(outcome.error)):
            self._go_on_searching(folder)
        else:
            self._give_up(rows, f"The trial with its defaults failed: {outcome.error}")
        self._progress.report(request, f"failed, see {log}")

    def _give_up(self, rows: list[Row], error: str) -> None:
        for row in rows:
            row.error = error
            self._progress.expect(row.entry, 0)

    def _missing_runs(self, row: Row) -> list[RunRequest]:
        missing = []
        for seed in row.seeds or self._plan.seeds:
            request = self._request(row, row.entry.with_settings(seed=seed), f"seed {seed}")
            row.runs.append(run := KeptRun(folder := request.folder(self._out)))
            if folder not in self._rows_of_run and (damaged := KeptRun(folder).damaged_file()):
                missing.append(request)
                if run.was_finished:
                    row.notes.append(f"Seed {seed} was run again, because its {damaged} was damaged.")
                    self._progress.say(f"{request.name} is run again, because {folder / damaged} is damaged.")
            self._rows_of_run.setdefault(folder, []).append(row)
        self._progress.expect(row.entry, len(missing))
        return missing

    def _after_run(self, request: RunRequest, outcome: Outcome) -> None:
        keep(outcome.files, folder := request.folder(self._out))
        for row in self._rows_of_run[folder] if outcome.error else ():
            row.error = row.error or f"Seed {request.entry.settings['seed']} failed: {outcome.error}"
        self._progress.report(request, f"failed, see {folder / 'log.txt'}" if outcome.error else "done")

    def _request(self, row: Row, entry: Entry, part: str) -> RunRequest:
        return RunRequest(entry, run_key(entry.config(), entry.source), f"{self._plan.name_of(row)}, {part}")
