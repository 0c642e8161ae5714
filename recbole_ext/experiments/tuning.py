"""`tune`: search a model's settings on the validation rows."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from recbole_ext.common.files import make_writable
from recbole_ext.common.settings import Settings
from recbole_ext.experiments.entries import entries_for
from recbole_ext.experiments.spaces import Space, doubts_about_shipped_space, space_for
from recbole_ext.experiments.study import Study, Tuning
from recbole_ext.experiments.trials import quiet_optuna, validate
from recbole_ext.experiments.workspace import prepared, undisturbed, workspace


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
    """Search for a model's best settings on the validation rows, and write them to `best.yaml` in `out`.

    The first trial has the model's defaults. No test row is scored. The same call resumes a stopped search.

    Args:
        model: A name, a name with settings such as `"TAMMF:paper"`, or a class of your own.
        dataset: The name of the data set.
        trials: The search ends when the study has this many finished trials, earlier ones included.
        out: The folder for `best.yaml`, `trials.csv` and the study.
        space: The search space, as a dict or a YAML file. A list holds choices, and a dict with `low` and
            `high` holds a range. The default is the model's own space.
        storage: A file or an Optuna database URL, through which several searches share one study.
        config_files: YAML files with fixed settings.
        config_dict: Fixed settings.
        **settings: Further fixed settings, such as `protocol="top-n"`.

    Returns:
        The best settings, their validation score, and a table of all trials.

    Raises:
        SettingError: A name, a setting or the search space is not valid.
        DataError: The data set is missing or cannot be used.

    Example:
        ```python
        best = recbole_ext.tune("PMF", "ml-100k", trials=3, space={"embedding_size": [8, 16, 32]})
        print(best.settings, best.score)
        ```
    """
    options, folder = _Options.read({"trials": trials}), Path(out).expanduser()
    (entry,) = entries_for([model], config_files, {"dataset": dataset, **(config_dict or {}), **settings})
    searched = space_for(entry, space)
    doubts = doubts_about_shipped_space(entry) if space is None else []
    _warn(doubts)
    make_writable(folder, "--out")
    study = Study(entry, searched, options.trials, folder, storage)
    while left := study.left:
        tried, earlier = study.ask()
        try:
            with workspace() as (work, log), prepared(tried, work, None) as run:
                _warn(log.warnings if tried == entry else [])
                validation = validate(run, earlier, None)
        except BaseException:
            study.abandon()
            raise
        number = study.budget - left + 1
        print(f"[{number}/{study.budget}] {study.tell(validation)}", file=sys.stderr, flush=True)
    tuning = study.conclude()
    _warn(tuning.notes, "note")
    return replace(tuning, notes=[*doubts, *tuning.notes])


def _warn(lines: list[str], kind: str = "warning") -> None:
    for line in lines:
        print(f"{kind}: {line}", file=sys.stderr)
