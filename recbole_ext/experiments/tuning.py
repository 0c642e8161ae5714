"""`tune`: search a model's settings on the validation rows."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from recbole_ext.experiments.entries import entries_for
from recbole_ext.experiments.spaces import Space, doubts_about_shipped_space, space_for
from recbole_ext.experiments.study import Study, Tuning
from recbole_ext.experiments.trials import quiet_optuna, validate
from recbole_ext.experiments.workspace import prepared, undisturbed, workspace
from recbole_ext.files import make_writable
from recbole_ext.settings import Settings


class _Options(Settings):
    trials: PositiveInt


@undisturbed()
@quiet_optuna()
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
    searched = space_for(entry, space)
    doubts = doubts_about_shipped_space(entry) if space is None else []
    _warn(doubts)
    make_writable(folder, "--out")
    study = Study(entry, searched, options.trials, folder, storage)
    while left := study.left:
        tried, trial = study.ask()
        try:
            with workspace() as (work, log), prepared(tried, work, None) as run:
                _warn(log.warnings if tried == entry else [])
                validation = validate(run, trial)
        except BaseException:
            study.abandon()
            raise
        print(
            f"[{study.budget - left + 1}/{study.budget}] {study.tell(validation)}",
            file=sys.stderr,
            flush=True,
        )
    tuning = study.conclude()
    _warn(tuning.notes, "note")
    return replace(tuning, notes=[*doubts, *tuning.notes])


def _warn(lines: list[str], kind: str = "warning") -> None:
    for line in lines:
        print(f"{kind}: {line}", file=sys.stderr)
