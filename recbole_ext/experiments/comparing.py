"""`compare`: run what is missing, and report on all of it."""

import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from recbole_ext.errors import TrainingError
from recbole_ext.experiments import report
from recbole_ext.experiments.comparison import Comparison, summarise
from recbole_ext.experiments.entries import Entry, Models, entries_for, with_baselines
from recbole_ext.experiments.identity import run_key
from recbole_ext.experiments.runs import KeptRun, Task, keep
from recbole_ext.experiments.workers import carry_out_all
from recbole_ext.experiments.workspace import undisturbed
from recbole_ext.files import make_writable
from recbole_ext.settings import Settings

Seed = Annotated[int, Field(ge=0, lt=2**32)]


class _Options(Settings):
    seeds: Annotated[int, Field(ge=1, le=100)] | Annotated[list[Seed], Field(min_length=1)]
    jobs: PositiveInt


@undisturbed()
def compare(
    models: Models,
    dataset: str | None = None,
    seeds: int | Sequence[int] = 3,
    out: str | Path = "comparison",
    *,
    config_files: Sequence[str | Path] = (),
    config_dict: dict[str, Any] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    **settings: Any,
) -> Comparison:
    """Train and test the models and the task's baseline on the same splits, and write the report in `out`.

    A model is a name, a name with settings such as `TAMMF:paper`, or a class of your own.
    `seeds` is a list, or a count from the setting `seed` on. Further keywords are settings for all models.
    """
    options, folder = _Options.read({"seeds": seeds, "jobs": jobs}), Path(out).expanduser()
    settings = {"dataset": dataset, **(config_dict or {}), **settings}
    failures: dict[str, str] = {}
    tasks, seed_list = _plan(
        with_baselines(entries_for(models, config_files, settings)), options.seeds, failures
    )
    make_writable(folder, "--out")

    # Two labels may stand for the same settings.
    by_folder = {task.folder(folder): task for own in tasks.values() for task in own}
    missing = [task for path, task in by_folder.items() if not KeptRun(path).is_whole]
    _say(f"Runs to do: {len(missing)} of {len(by_folder)}.")
    errors = {}
    with closing(carry_out_all(missing, jobs, scheduler)) as finished:
        for number, (task, outcome) in enumerate(finished, 1):
            keep(outcome, task.folder(folder))
            if outcome.error:
                errors[task.key] = f"Seed {task.entry.settings['seed']} failed: {outcome.error}"
            ending = f"failed, see {task.folder(folder) / 'log.txt'}" if outcome.error else "done"
            _say(f"[{number}/{len(missing)}] {task.name}: {ending}")

    kept: dict[str, list[KeptRun]] = {}
    for label, own in tasks.items():
        runs = [KeptRun(task.folder(folder)) for task in own]
        if problem := next((errors[task.key] for task in own if task.key in errors), None) or _other_split(
            runs, kept
        ):
            failures[label] = problem
        else:
            kept[label] = runs
    if not kept:
        raise TrainingError(f"No model could be run. {next(iter(failures.values()))}")
    comparison = summarise(kept, seed_list, failures)
    report.write_files(comparison, folder)
    return comparison


def _plan(
    entries: list[Entry], seeds: int | list[int], failures: dict[str, str]
) -> tuple[dict[str, list[Task]], list[int]]:
    tasks = {}
    for entry in entries:
        try:
            if isinstance(seeds, int):
                first = entry.config()["seed"]
                seeds = list(range(first, first + seeds))
            seeded = [entry.with_settings(seed=seed) for seed in dict.fromkeys(seeds)]
            tasks[entry.label] = [Task(each, run_key(each.config(), each.source)) for each in seeded]
        except ValueError as error:
            failures[entry.label] = str(error)
            _say(f"{entry.label} is left out. {error}")
    return tasks, [] if isinstance(seeds, int) else list(dict.fromkeys(seeds))


def _other_split(runs: list[KeptRun], kept: dict[str, list[KeptRun]]) -> str | None:
    for label, others in list(kept.items())[:1]:
        for run, other in zip(runs, others, strict=True):
            mine, theirs = (each.results["split_fingerprint"] for each in (run, other))
            if mine != theirs:
                return f"Its split is {mine}, and {label}'s {theirs}. Give both the same data settings."
            if len({each.ratings for each in (run, other)} - {None}) > 1:
                return f"Its test rows have other ratings than {label}'s. Give both the same data settings."
    return None


def _say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
