"""`tune`: search a model's settings on the validation rows."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import pandas as pd
import yaml
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState
from pydantic import PositiveInt

from recbole_ext.configuration.given import as_read
from recbole_ext.errors import SettingError, TrainingError
from recbole_ext.experiments.entries import Entry, entries_for
from recbole_ext.experiments.identity import run_key
from recbole_ext.experiments.spaces import Space, space_for, suggest_from
from recbole_ext.experiments.workspace import prepared, undisturbed, workspace
from recbole_ext.files import make_writable, write_text
from recbole_ext.json_values import jsonable
from recbole_ext.pages.tables import as_csv
from recbole_ext.settings import Settings

_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
_TRIALS_BEFORE_PRUNING, _EPOCHS_BEFORE_PRUNING, _RANDOM_TRIALS = 3, 3, 6


class _Options(Settings):
    trials: PositiveInt


@dataclass(frozen=True)
class Tuning:
    """`settings` are the best trial's, and empty if none beat the defaults. Scores are on validation rows."""

    config_file: Path
    settings: dict[str, Any]
    metric: str
    score: float
    trials: pd.DataFrame


@undisturbed()
def tune(
    model: str | type,
    dataset: str | None = None,
    trials: int = 20,
    out: str | Path = "tuning",
    *,
    space: Space | str | Path | None = None,
    storage: str | None = None,
    config_files: Sequence[str | Path] = (),
    config_dict: dict[str, Any] | None = None,
    **settings: Any,
) -> Tuning:
    """Go on until the study has `trials` finished trials, and write the best settings to `out`/best.yaml.

    The first trial has the defaults. No test row is scored. Further keywords are fixed settings.
    """
    options, folder = _Options.read({"trials": trials}), Path(out).expanduser()
    (entry,) = entries_for([model], config_files, {"dataset": dataset, **(config_dict or {}), **settings})
    config, space, is_shipped = entry.config(), space_for(entry, space), space is None
    metric = config["valid_metric"].lower()
    if is_shipped and config["list_readout"] and "@" in metric:
        print(
            f"warning: {config['model']}'s lists choose their own settings, so no trial can change {metric}. "
            "Tune its ratings with --valid_metric=RMSE, or give --space.",
            file=sys.stderr,
        )
    make_writable(folder, "--out")
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study = optuna.create_study(
            storage=_storage(storage, folder),
            study_name=f"{config['model']}-{config['dataset']}-{run_key(config, space, entry.source)}",
            direction="maximize" if config["valid_metric_bigger"] else "minimize",
            pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, _EPOCHS_BEFORE_PRUNING),
            load_if_exists=True,
        )
        _search(study, entry, space, options.trials, config["seed"])
    finally:
        optuna.logging.set_verbosity(verbosity)

    finished = study.get_trials(states=_FINISHED)
    if not study.get_trials(states=(TrialState.COMPLETE,)):
        raise TrainingError("Every trial diverged. Search lower learning rates.")
    table = pd.DataFrame(
        {
            "trial": trial.number,
            "state": trial.state.name.lower(),
            metric: trial.value,
            **trial.user_attrs["settings"],
        }
        for trial in finished
    )
    write_text(folder / "trials.csv", as_csv(table))
    best = study.best_trial.user_attrs["settings"]
    heading = f"# The best of {len(finished)} trials, with a validation {metric} of {study.best_value}.\n"
    write_text(
        folder / "best.yaml",
        heading + yaml.safe_dump(jsonable(as_read(entry.settings) | best), sort_keys=False),
    )
    return Tuning(folder / "best.yaml", best, metric, study.best_value, table)


def _storage(address: str | None, folder: Path) -> Any:
    """A journal file needs no database, and several processes can share it."""
    if address and "://" in address:
        return address
    path = Path(address).expanduser() if address else folder / "study.log"
    return JournalStorage(JournalFileBackend(str(path)))


def _search(study: optuna.Study, entry: Entry, space: Space, trials: int, seed: int) -> None:
    def defaults_among(*states: TrialState) -> bool:
        return any(trial.user_attrs.get("settings") == {} for trial in study.get_trials(states=states))

    # A trial that is marked as running may be another process's, or one that was killed.
    while (done := len(study.get_trials(states=_FINISHED))) < trials or not defaults_among(*_FINISHED):
        trial = study.ask()
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=(seed + trial.number) % 2**32
        )
        tried = suggest_from(space, trial) if trial.number and done < trials else {}
        trial.set_user_attr("settings", tried)
        try:
            score = _validation_score(entry.with_settings(**tried), trial, may_prune=bool(tried))
        except (optuna.TrialPruned, TrainingError):
            score = None
        except BaseException:
            study.tell(trial, state=TrialState.FAIL)
            raise
        study.tell(trial, score, TrialState.PRUNED if score is None else TrialState.COMPLETE)
        shown = ", ".join(f"{key}={value}" for key, value in tried.items()) or "the defaults"
        print(
            f"[{done + 1}/{trials}] {'pruned' if score is None else score} with {shown}",
            file=sys.stderr,
            flush=True,
        )


def _validation_score(entry: Entry, trial: optuna.Trial, may_prune: bool) -> float:
    def report(epoch: int, score: float) -> None:
        trial.report(score, epoch)
        if may_prune and trial.should_prune():
            raise optuna.TrialPruned

    with workspace() as (folder, log), prepared(entry, folder, None) as run:
        if not run.valid or run.config["eval_step"] < 1:
            raise SettingError(
                "Tuning needs validation rows, and an eval_step of 1 or more. Change those settings."
            )
        for warning in () if may_prune else log.warnings:
            print(f"warning: {warning}", file=sys.stderr)
        return float(run.fit(saved=False, callback_fn=report)[0])
