"""A search's trials: which settings come next, and what they add up to."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, product
from math import prod
from pathlib import Path
from typing import Any

import optuna
import pandas as pd
import yaml
from optuna.samplers import PartialFixedSampler, RandomSampler, TPESampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from recbole_ext.common.errors import SettingError, TrainingError
from recbole_ext.common.files import filling, write_text
from recbole_ext.common.json_values import jsonable
from recbole_ext.config.given import as_read
from recbole_ext.experiments import spaces
from recbole_ext.experiments.entries import Entry
from recbole_ext.experiments.identity import run_key
from recbole_ext.experiments.journal import open_journal
from recbole_ext.experiments.trials import Validation
from recbole_ext.pages.tables import as_csv, shown

_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
_RANDOM_TRIALS, _PROPOSALS = 6, 20


@dataclass(frozen=True)
class Tuning:
    """The result of `tune` holds the best settings and all trials.

    Attributes:
        config_file: The path of `best.yaml`, which has the fixed and the tuned settings.
        settings: The settings of the best trial. It is empty if no trial beat the defaults.
        metric: The name of the metric that was optimised.
        score: The best trial's score on the validation rows.
        trials: A table with a row for each trial.
        notes: Remarks and warnings about the search.
    """

    config_file: Path
    settings: dict[str, Any]
    metric: str
    score: float
    trials: pd.DataFrame
    notes: list[str] = field(default_factory=list)


def described(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items()) or "the defaults"


def study_key(entry: Entry, space: spaces.Space) -> str:
    return run_key(entry.config(), space, entry.source)


class Study:
    """It has one trial of its own at a time, from `ask` to `tell`. Other processes may share its storage.

    If it is `exact`, none do, and trials beyond its budget that an earlier call left do not count.
    """

    def __init__(
        self,
        entry: Entry,
        space: spaces.Space,
        trials: int,
        folder: Path,
        storage: str | None = None,
        exact: bool = False,
    ) -> None:
        self._entry, self._space, self._folder, config = entry, space, folder, entry.config()
        self.metric, self._seed = config["valid_metric"].lower(), config["seed"]
        self._defaults = {key: config[key] for key in space}
        self._choices, self._wanted = spaces.finite_choices(space), trials
        self.budget, self._points = trials, 0
        if self._choices:
            self._points = prod(map(len, self._choices.values()))
            if trials >= self._points:
                # Defaults that lie outside the space must not take the trial of one of its points.
                is_inside = all(self._defaults[key] in values for key, values in self._choices.items())
                self.budget = self._points + (not is_inside)
        self._exact = exact
        # A trial that is marked as running may be another process's, or one that was killed.
        self._begun = _FINISHED if exact else (*_FINISHED, TrialState.RUNNING)
        backend, self._repairs = _storage(storage, folder)
        self._study = optuna.create_study(
            storage=backend,
            study_name=f"{config['model']}-{config['dataset']}-{study_key(entry, space)}",
            direction="maximize" if config["valid_metric_bigger"] else "minimize",
            load_if_exists=True,
        )

    @property
    def left(self) -> int:
        finished = self._trials(*_FINISHED)
        return max(self.budget - len(finished), int({} not in map(_settings_of, finished)))

    @property
    def number(self) -> int:
        """Of the trial that was last asked for."""
        return self._trial.number

    def ask(self) -> tuple[Entry, list[FrozenTrial]]:
        """What to try, and the trials that can prune it. The first has the defaults, and is never pruned."""
        self._trial = trial = self._study.ask()
        self._tried: dict[str, Any] = {}
        begun = [other for other in self._trials(*self._begun) if other.number != trial.number]
        if len(self._trials(*_FINISHED)) < self.budget and {} in map(_settings_of, begun):
            # Not by the trial's number, which an interruption would shift.
            seed = (self._seed + len(begun)) % 2**32
            self._study.sampler = TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
            point = self._untried_point(self._choices) if self._choices else {}
            if point:
                self._study.sampler = _always(point)
            if point is not None:
                self._tried = spaces.suggest_from(self._space, trial)
        trial.set_user_attr("settings", self._tried)
        earlier = self._trials(TrialState.COMPLETE) if self._tried else []
        return self._entry.with_settings(**self._tried), earlier

    def tell(self, validation: Validation) -> str:
        """Returns a line about the trial."""
        for epoch, score in validation.curve.items():
            self._trial.report(score, epoch)
        state = TrialState.PRUNED if validation.score is None else TrialState.COMPLETE
        twin = self._twin_of(self._study.tell(self._trial, validation.score, state))
        line = f"{'pruned' if validation.score is None else validation.score} with {described(self._tried)}"
        return line if twin is None else f"{line}, the same as trial {twin}"

    def tell_failure(self, error: str) -> bool:
        """Other settings may be too large or not fit together, and count as tried. The defaults must work."""
        if self._tried:
            self._trial.set_user_attr("error", f"The trial with {described(self._tried)} failed: {error}")
            self.tell(Validation(None, {}))
        else:
            self.abandon()
        return bool(self._tried)

    def abandon(self) -> None:
        self._study.tell(self._trial, state=TrialState.FAIL)

    def conclude(self) -> Tuning:
        """Writes trials.csv and best.yaml."""
        finished = self._trials(*_FINISHED)[: self.budget if self._exact else None]
        complete = [trial for trial in finished if trial.state == TrialState.COMPLETE]
        if not complete:
            raise TrainingError("Every trial diverged. Search lower learning rates.")
        table = pd.DataFrame(
            {"trial": trial.number, "state": trial.state.name.lower(), self.metric: trial.value}
            | self._defaults
            | _settings_of(trial)
            for trial in finished
        ).assign(same_as=pd.array(list(map(self._twin_of, finished)), "Int64"))
        best_of = max if self._study.direction == StudyDirection.MAXIMIZE else min
        score = best_of(trial.values[0] for trial in complete)
        errors = (trial.user_attrs["error"] for trial in finished if "error" in trial.user_attrs)
        notes = [*self._repairs, *errors, *self._notes(table)]
        best = min((_settings_of(trial) for trial in complete if trial.value == score), key=bool)
        heading = [f"The best of {len(finished)} trials, with a validation {self.metric} of {score}.", *notes]
        settings = yaml.safe_dump(jsonable(as_read(self._entry.settings) | best), sort_keys=False)
        with filling(self._folder, last="best.yaml") as draft:
            write_text(draft / "trials.csv", as_csv(table))
            write_text(draft / "best.yaml", "".join(f"# {shown(line)}\n" for line in heading) + settings)
        return Tuning(self._folder / "best.yaml", best, self.metric, score, table, notes)

    def _notes(self, table: pd.DataFrame) -> list[str]:
        notes, twins = [], int(table["same_as"].notna().sum())
        if twins and twins == len(table) - 1:
            notes.append(
                f"All {len(table)} trials gave identical scores, so none is best. "
                f"The settings that were searched have no effect here: {', '.join(self._space)}."
            )
        elif twins:
            notes.append(f"Trials with scores identical to an earlier one's: {twins} of {len(table)}.")
        if 0 < self._points <= self._wanted:
            notes.append(f"Every point of the space was tried. It has {self._points}.")
        return notes

    def _trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False, states=states)

    def _twin_of(self, trial: FrozenTrial) -> int | None:
        """The first earlier trial that had the same score in every epoch."""
        twins = (
            other.number
            for other in self._trials(TrialState.COMPLETE)
            if other.number < trial.number
            and (other.value, other.intermediate_values) == (trial.value, trial.intermediate_values)
        )
        return next(twins, None)

    def _untried_point(self, choices: dict[str, Sequence[Any]]) -> dict[str, Any] | None:
        """The sampler's first proposal that is new, or else the first new point of the grid."""
        sketch = optuna.create_study(direction=self._study.direction, sampler=self._study.sampler)
        sketch.add_trials(self._trials(*_FINISHED))
        for states in (self._begun, _FINISHED):
            others = (trial for trial in self._trials(*states) if "settings" in trial.user_attrs)
            taken = [self._defaults, *(self._defaults | _settings_of(trial) for trial in others)]
            proposals = (spaces.suggest_from(self._space, sketch.ask()) for _ in range(_PROPOSALS))
            grid = (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
            for point in chain(proposals, grid):
                if point not in taken:
                    return point
        return None


def _settings_of(trial: FrozenTrial) -> Any:
    return trial.user_attrs.get("settings")


def _always(point: dict[str, Any]) -> PartialFixedSampler:
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return PartialFixedSampler(
            {key: spaces.as_parameter(value) for key, value in point.items()}, RandomSampler()
        )


def _storage(address: str | None, folder: Path) -> tuple[Any, list[str]]:
    if address and "://" in address:
        try:
            return optuna.storages.get_storage(address), []
        except (ImportError, ValueError, SQLAlchemyError) as error:
            missing = getattr(error.__cause__, "name", None) if isinstance(error, ImportError) else None
            cause = f"it needs the driver {missing}" if missing else str(error).partition("\n")[0]
            # The address may hold a password.
            raise SettingError(
                f"Cannot open the {address.partition(':')[0]} storage: "
                f"{cause.replace(address, 'its address')}. Install the database's driver and check the "
                "address, or give --storage a file's name."
            ) from None
    return open_journal(Path(address).expanduser() if address else folder / "study.log")
