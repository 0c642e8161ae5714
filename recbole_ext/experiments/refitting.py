"""Training a run's model again, on every row."""

import json
from collections.abc import Callable
from functools import reduce
from logging import getLogger
from math import ceil
from pathlib import Path
from typing import Any

from tqdm import tqdm

from recbole_ext.common.errors import DataError, SettingError
from recbole_ext.common.files import make_writable, settle
from recbole_ext.data import converted
from recbole_ext.data.datasets.every_row import unsplit_dataset
from recbole_ext.data.datasets.fingerprint import split_fingerprint
from recbole_ext.data.files.atomic import folder_of
from recbole_ext.experiments.workspace import undisturbed, workspace
from recbole_ext.inference.recommender import Recommender, load
from recbole_ext.inference.removing import with_tombstones
from recbole_ext.inference.updating import with_updates
from recbole_ext.models import registry
from recbole_ext.models.recbole_serving import scorer_for
from recbole_ext.ranking.mix import SIGNALS
from recbole_ext.runtime.folder import MANIFEST, failing_as, find
from recbole_ext.training import compiling, model_folder, results, saved_model
from recbole_ext.training.journal import Journal
from recbole_ext.training.kept import keeping, tombstones_in
from recbole_ext.training.later_rows import write_with_updates
from recbole_ext.training.live_rows import left_to_the_store, live_rows
from recbole_ext.training.model_folder import Contents
from recbole_ext.training.overlap import what_is_lacking
from recbole_ext.training.remaining_rows import leave_out
from recbole_ext.training.run import Run, replacing_results, watching
from recbole_ext.training.tombstones import Tombstones
from recbole_ext.training.warm_start import can_start_warm, start_from

from recbole.config import Config
from recbole.data.utils import create_samplers, get_dataloader
from recbole.utils import EvaluatorType, InputType, ModelType, get_trainer, init_seed

_ENUMS = {"MODEL_TYPE": ModelType, "MODEL_INPUT_TYPE": InputType, "eval_type": EvaluatorType}
_OF_ONE_RUN = ("resume", "results_dir", "save_dataset", "save_dataloaders", "log_wandb")
_WARM_SHARE = 0.25


def refit(
    run: str | Path,
    out: str | Path,
    *,
    warm_start: bool = False,
    epochs: int | None = None,
    data_path: str | Path | None = None,
    force: bool = False,
) -> Recommender:
    """Train a run's model again, on every row of the data files as they are now.

    The refit uses the run's settings. No row is held out, so the new model has no test score of its own.
    It also trains on what `update` gave to the model in `run`, and to the model that it replaces in `out`,
    and on the events that their servers were sent. It leaves out what was removed from either model.

    Args:
        run: A run's `results_dir`, a folder in a comparison's `runs/`, an earlier refit, or a saved model.
        out: The folder to write. It may hold an earlier refit, but not a tested run.
        warm_start: Whether to start from the run's weights, and train for a quarter of the epochs.
        epochs: The number of epochs. The default is the number that validation chose in the run.
        data_path: The folder that holds the data set, if the data have moved.
        force: Whether to replace the model in `out`, though the data lack most of its events or users.

    Returns:
        The new model, which is also saved in the folder `model` inside `out`.

    Raises:
        DataError: There is no run in `run`, its data cannot be found, or they lack most of what the model
            in `out` knows.
        SettingError: `epochs` is not valid, `out` holds a tested run or is itself a saved model, or the
            model is a class of your own that is not registered.
        TrainingError: Training diverged.

    Example:
        ```python
        model = recbole_ext.refit("out", out="final")
        ```
    """
    source, folder = Path(run).expanduser(), Path(out).expanduser()
    if epochs is not None and (isinstance(epochs, bool) or not isinstance(epochs, int) or epochs < 1):
        raise SettingError(f"epochs is {epochs!r}, but must be a whole number from 1 up.")
    summary, saved = _read_run(source)
    _check_destination(folder)
    config = _config_of(summary["config"], data_path)
    if warm_start and not can_start_warm(config):
        getLogger().warning(f"{config['model']} solves its weights anew, so warm_start is ignored.")
        warm_start = False
    if hasattr(saved and saved[1], "chosen_settings"):
        config.final_config_dict |= saved[1].chosen_settings()
    chosen = summary.get("best_epoch") or (None if epochs else _epochs_before_patience(summary, source))
    config["epochs"] = epochs or (ceil(_WARM_SHARE * (chosen or 1)) if warm_start else chosen)
    previous = (saved or saved_model.restore(source)) if warm_start else None
    # A later refit starts from what validation chose, and not from a share of a share.
    about = {"origin": "refit", "best_epoch": chosen or epochs}
    live = _model_in(folder)
    # With force, the updates of another data set go with their model.
    is_of_other_data = live and live.manifest["config"]["dataset"] != config["dataset"]
    holders = [source] if force and is_of_other_data else [source, folder]
    journal = _journal_in(holders)
    for holder in (source, folder):
        rows = live_rows(find(holder), journal.updates)
        journal = journal.joined(
            rows if holder in holders else Journal.empty()._replace(updates=rows.updates)
        )
    removed = _tombstones_in(holders, config)
    journal = removed.without_their_rows(journal)

    def check(dataset: Any) -> None:
        if lacking := what_is_lacking(live or (saved and saved[0]), dataset, removed):
            if live and not force:
                raise DataError(
                    f"The data in {kept['data_path']} {lacking} of the model in {folder}. Check that they "
                    "are whole, and the right ones. To replace that model anyway, pass --force (force=True)."
                )
            getLogger().warning(f"The data in {kept['data_path']} {lacking} of the earlier model.")

    with undisturbed(), workspace() as (scratch, log):
        kept = {key: config[key] for key in ("checkpoint_dir", "data_path", "source_domain") if key in config}
        config["checkpoint_dir"] = str(scratch)
        if removed:
            leave_out(removed, config, scratch)
        if journal.has_rows:
            journal = write_with_updates(config, journal, copy := scratch / "data" / config["dataset"])
            config["data_path"] = str(copy)
        trained, parts = _trained(config, previous, check, _blend_weights(saved and saved[1]))
        contents = saved_model.contents_of(trained.model, config, parts, **about)
    if contents is None:
        raise SettingError(log.warnings[-1])
    kept["results_dir"] = str(folder)
    for settings in (config.final_config_dict, contents.manifest["config"]):
        settings |= kept
    for warning in log.warnings:
        getLogger().warning(warning)
    facts: dict[str, Any] = {"split_fingerprint": split_fingerprint(parts)}
    facts |= {"valid": None, "test": None, "note": results.REFIT_NOTE}
    facts |= {"epochs_run": trained.epochs_run(), "best_epoch": about["best_epoch"]}
    facts |= {"train_seconds": round(trained.train_seconds, 3)}
    if getattr(trained.model, "has_network", False):
        facts["blend_weights"] = trained.model.added_blend.weights
    earlier = summary.get("test") or summary.get("refit", {}).get("test_of_the_run")
    facts["refit"] = {"of": str(source), "warm_start": warm_start, "test_of_the_run": earlier}
    with model_folder.changing(folder / "model"):
        # Updates may have come during the training.
        all_removed = removed.joined(_tombstones_in(holders, config))
        meanwhile = all_removed.without_their_rows(_journal_in(holders))
        for holder in holders:
            meanwhile = left_to_the_store(meanwhile, find(holder), journal.updates)
        if (whole := journal.joined(meanwhile)).updates:
            scorer = scorer_for(*saved_model.build(contents))
            contents = with_updates(scorer, contents, whole, journal.updates)[0]
        # So may removals. And a file of padded histories still has the removed items in its lists.
        contents = Contents(removed._replace(items=[]).added_to(contents.manifest), contents.tensors)
        contents = with_tombstones(contents, all_removed)
        contents.manifest["origin"] = about["origin"]
        # A packed server cannot open a model that is not compiled.
        if live and compiling.IS_PACKED in live.manifest:
            contents.manifest[compiling.IS_PACKED] = True
        with keeping(folder / "model", all_removed), replacing_results(folder) as draft:
            results.write_summary(draft, config, **facts)
            compiling.write(draft / "model", contents)
    return load(folder)


def _model_in(folder: Path) -> Contents | None:
    """A damaged model can be replaced, unless it has updates."""
    manifest = model_folder.manifest_of(own := find(folder))
    try:
        return model_folder.read(own) if manifest else None
    except DataError:
        if manifest and manifest["updates"]:
            raise
        return None


def _journal_in(folders: list[Path]) -> Journal:
    """The last folder is asked first, since an earlier refit has compared its updates with the files."""
    journal = Journal.empty()
    for folder in map(find, reversed(folders)):
        if set((model_folder.manifest_of(folder) or {}).get("updates", ())) - set(journal.updates):
            journal = journal.joined(Journal.of(model_folder.read(folder)))
    return journal


def _tombstones_in(folders: list[Path], config: Config) -> Tombstones:
    found = (tombstones_in(find(folder), config["dataset"]) for folder in folders)
    return reduce(Tombstones.joined, found)


def _read_run(folder: Path) -> tuple[dict[str, Any], Any]:
    """The run's summary, and its saved model if it has one. A model alone knows its settings too."""
    settle(folder)
    has_model = (find(folder) / MANIFEST).is_file()
    saved = saved_model.restore(folder) if has_model else None
    if saved and saved[0].manifest["best_epoch"] and not (folder / results.SUMMARY).is_file():
        return saved[0].manifest, saved
    for path in (folder / results.SUMMARY, *[folder.parent / results.SUMMARY] * (folder.name == "model")):
        if path.is_file():
            with failing_as(f"{path} is cut short or damaged", "Copy it again."):
                summary = json.loads(path.read_bytes())
                if summary["format_version"] > results.FORMAT_VERSION:
                    raise DataError(f"{path} is from a newer recbole-ext. Upgrade to open it.")
                return summary | {"config": dict(summary["config"])}, saved
    if saved:
        return saved[0].manifest, saved
    raise DataError(
        f"There is no run in {folder}: it has no {results.SUMMARY}. Name a run's --results_dir, one of the "
        "folders in a comparison's `runs`, or a saved model."
    )


def _check_destination(folder: Path) -> None:
    settle(folder)
    is_taken = results.is_tested(folder)
    if is_taken or (folder / MANIFEST).is_file():
        held = "a tested run, whose scores would be lost" if is_taken else "a saved model of another kind"
        raise SettingError(f"{folder} holds {held}. Choose another out.")
    make_writable(folder, "out")


def _epochs_before_patience(summary: dict[str, Any], folder: Path) -> int:
    """Release 0.2.0 kept only how many epochs were run."""
    if not (ran := summary.get("epochs_run")):
        raise SettingError(f"The model in {folder} does not say how long it was trained. Give epochs.")
    settings = summary["config"]
    if ran >= settings["epochs"] or not summary["valid"]:
        return int(ran)
    return max(1, ran - settings["eval_step"] * (int(settings["stopping_step"]) + 1))


def _config_of(settings: dict[str, Any], data_path: str | Path | None) -> Config:
    name = settings["model"]
    if name not in {*registry.MODELS, *registry.OWN_MODELS, *registry.recbole_model_names()}:
        raise registry.not_registered(name, "The run")
    config = saved_model.stored_config(settings | dict.fromkeys(_OF_ONE_RUN))
    config.external_config_dict = {}
    config._init_parameters_category()
    values = config.final_config_dict
    values |= {key: kind[values[key]] for key, kind in _ENUMS.items() if values.get(key)}
    # It runs in one process, however many the run had.
    values.pop("local_rank", None)
    config._init_device()
    if data_path is not None:
        root = str(Path(data_path).expanduser())
        values["data_path"] = str(Path(root, config["dataset"]))
        if values.get("source_domain"):
            values["source_domain"] = values["source_domain"] | {"data_path": root}
    if not Path(values["data_path"]).is_dir():
        # RecBole's own data sets are wherever it is installed now.
        bundled = folder_of(config["dataset"], values["data_path"])
        if data_path is not None or "dataset_example" not in values["data_path"] or not bundled.is_dir():
            raise DataError(
                f"The run's data are not in {Path(values['data_path']).absolute()}. Start from the folder "
                f"that the run started from, or give data_path: the folder that holds {config['dataset']}."
            )
        values["data_path"] = str(bundled)
    values[converted.CONVERSION] = converted.read_settings(Path(values["data_path"])).get(
        converted.CONVERSION
    )
    return config


def _blend_weights(model: Any) -> tuple[float, float] | None:
    """Validation chose them, as it chose the epochs."""
    weights = model.added_blend.weights if hasattr(model, "added_blend") else {}
    return (weights["model"], weights[SIGNALS]) if SIGNALS in weights else None


def _trained(
    config: Config, previous: Any, check: Callable[[Any], None], blend_weights: Any
) -> tuple[Run, list[Any]]:
    init_seed(config["seed"], config["reproducibility"])
    earlier = previous and previous[2]
    fields = (earlier.uid_field, earlier.iid_field) if previous else ()
    dataset = unsplit_dataset(config, {field: earlier.field2id_token[field][1:] for field in fields})
    check(dataset)
    parts = dataset.build()
    sampler = create_samplers(config, dataset, parts)[0]
    batches = get_dataloader(config, "train")(config, parts[0], sampler, shuffle=config["shuffle"])
    init_seed(config["seed"], config["reproducibility"])
    model = config.model_class(config, parts[0]).to(config["device"])
    if previous:
        start_from(previous[0], previous[1], earlier, model, parts[0])
    run = Run(get_trainer(config["MODEL_TYPE"], config["model"])(config, model), batches)
    run.trainer.known_weights = blend_weights
    run.trainer.share_of_head_epochs = _WARM_SHARE if previous else 1.0

    def counted(train_epoch: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        loss = train_epoch(*args, **kwargs)
        bar.update()
        return loss

    with (
        tqdm(total=run.trainer.epochs, desc="Epochs", leave=False, disable=None) as bar,
        watching(run.trainer, "_train_epoch", counted),
    ):
        run.fit(verbose=False, saved=False)
    return run, parts
