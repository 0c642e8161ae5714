"""Finding RecBole's atomic files, and checking their headers."""

from collections import Counter
from logging import getLogger
from pathlib import Path

from recbole_ext.common.errors import DataError, suggest
from recbole_ext.common.settings import has_own_data
from recbole_ext.data import converted
from recbole_ext.data.datasets.rows import is_sequential
from recbole_ext.data.files.listed import require
from recbole_ext.data.sources.limits import LONGEST_ROW

import recbole
from recbole.config import Config
from recbole.utils import FeatureType, ModelType


def folder_of(dataset: str, data_path: str) -> Path:
    """Where RecBole looks for a data set. It has its own ML-100K, which only a converted one replaces."""
    folder = Path(data_path, dataset)
    if dataset == "ml-100k" and not (folder / converted.FILE_NAME).is_file():
        return Path(recbole.__file__).with_name("dataset_example") / dataset
    return folder


def reads_strictly(config: Config) -> bool:
    """RecBole's own reader is kept only where its numbers must not change."""
    return bool(config["protocol"] or config["all_positions"] or config[converted.FORMAT_KEY])


def is_read_by_recbole(dataset: object) -> bool:
    """Someone else's subclass may read other files."""
    return type(dataset).__module__.partition(".")[0] in ("recbole", "recbole_ext")


def required_fields(config: Config, reads_ratings: bool) -> set[str]:
    """Those that no interaction may leave blank."""
    required = {config[key] for key in ("USER_ID_FIELD", "ITEM_ID_FIELD", "TIME_FIELD")}
    uses = (config[key] or () for key in ("val_interval", "threshold", "numerical_features"))
    if reads_ratings or any(config["RATING_FIELD"] in fields for fields in uses):
        required.add(config["RATING_FIELD"])
    return required


def interaction_files(config: Config) -> list[Path]:
    infixes = [f".{part}" for part in config["benchmark_filename"] or []] or [""]
    return [Path(config["data_path"]) / f"{config['dataset']}{infix}.inter" for infix in infixes]


def has_split_events(config: Config) -> bool:
    """Whether the files are already split, and have single events in place of padded histories."""
    first, lists = interaction_files(config)[0], f"{config['ITEM_ID_FIELD']}{config['LIST_SUFFIX']}"
    return bool(config["benchmark_filename"]) and first.is_file() and lists not in read_header(first, config)


def missing_dataset(config: Config, reason: str = "") -> DataError:
    # Only this message needs the downloader's imports.
    from recbole_ext.data.sources.downloads import DOWNLOADS

    name = config["dataset"]
    absent = ", ".join(str(path.absolute()) for path in interaction_files(config) if not path.is_file())
    present = {path.parent.name for path in Path(config["data_path"]).parent.glob("[!.]*/*.inter")}
    may_be_misspelt = name not in present and name not in DOWNLOADS
    sentences = [
        f"The data set {name!r} was not found. Looked for {absent}.",
        reason,
        suggest(name, present | {"ml-100k"}, list_all=bool(present)) if may_be_misspelt else "",
        f"`recbole-ext fetch {name}` gets it from its publisher." if name in DOWNLOADS else "",
        f"data_path must be the folder that holds the folder {name}.",
    ]
    return DataError(" ".join(filter(None, sentences)))


def check_interaction_files(config: Config, reads_ratings: bool) -> None:
    """Refuse files that are absent, or that lack a field which the run needs."""
    paths = interaction_files(config)
    if config["benchmark_filename"] is not None and len(config["benchmark_filename"]) not in (2, 3):
        raise DataError(
            f"benchmark_filename is {config['benchmark_filename']}, but must name the files for training, "
            "validation and testing, or the first and the last of these."
        )
    if not all(path.is_file() for path in paths):
        raise missing_dataset(config)
    for path in paths:
        types = read_header(path, config)
        _check_fields(path, types, config, reads_ratings)
        if not config["protocol"] and not getattr(config, "is_source", False):
            _check_loaded_fields(path, types, config)


def read_header(path: Path, config: Config) -> dict[str, str]:
    """The type of each field, by name."""
    separator = config["field_separator"]
    try:
        with path.open(encoding=config["encoding"]) as file:
            header = file.readline(LONGEST_ROW).rstrip("\n")
    except UnicodeError as error:
        raise wrong_encoding(path, error) from None
    columns = [column.split(":") for column in header.split(separator)]
    if any(len(column) != 2 for column in columns):
        raise DataError(
            f"{path}, line 1: expected a header of name:type columns separated by {separator!r}, such as "
            f"user_id:token, but found {header[:80]!r}. Correct that line, or set field_separator."
        )
    types = [kind.value for kind in FeatureType]
    counts = Counter(name for name, _ in columns)
    for name, kind in columns:
        if kind not in types:
            raise DataError(f"{path}, line 1: {name!r} has the unknown type {kind!r}. {suggest(kind, types)}")
        if counts[name] > 1:
            raise DataError(f"{path}, line 1: two columns are named {name!r}. Rename or remove one.")
    return {column[0]: column[1] for column in columns}


def _check_fields(path: Path, types: dict[str, str], config: Config, reads_ratings: bool) -> None:
    needed = {"USER_ID_FIELD": "token", "ITEM_ID_FIELD": "token"}
    is_source = getattr(config, "is_source", False)
    if reads_ratings and not config["threshold"]:
        needed["RATING_FIELD"] = "float"
        # Data may have no times, but a field that the user named is meant to be there.
        if config["TIME_FIELD"] != "timestamp" or config["TIME_FIELD"] in types:
            needed["TIME_FIELD"] = "float"
    splits_by_time = config["eval_args"]["order"] == "TO" and not config["benchmark_filename"]
    if (splits_by_time and not is_source) or (config["protocol"] and is_sequential(config)):
        needed["TIME_FIELD"] = "float"

    for key, kind in needed.items():
        field = config[key]
        if field is None:
            continue
        needer = f"The protocol {config['protocol']}" if config["protocol"] else config["model"]
        if key == "RATING_FIELD" and config["relevant_rating"] is not None:
            needer = "relevant_rating"
        elif key == "RATING_FIELD" and not {"RMSE", "MAE"} & set(map(str.upper, config["metrics"])):
            needer = f"With these settings, {config['model']}"
        if field not in types:
            hint = suggest(field, types, list_all=False) or f"{needer} needs it. Add it, or set {key}."
            if key == "RATING_FIELD" and (config["list_readout"] or config["separate_read_outs"]):
                hint += " To rank with no ratings, give --metrics=NDCG --valid_metric=NDCG@10."
            raise DataError(f"{path} has no field {field!r}, which {key} names. {hint}")
        if key == "RATING_FIELD":
            require(config, "inter", field, needer)
        if has_own_data(config) and types[field] != kind:
            raise DataError(f"{path}, line 1: write {field}:{kind} in place of {field}:{types[field]}.")

    listed = (config["load_col"] or {}).get("inter") or []
    for field in [] if listed == "*" else listed:
        if field in types:
            continue
        message = f"{path} has no field {field!r}, which load_col names. {suggest(field, types)}"
        has_other_case = field.lower() in map(str.lower, types)
        if not config["protocol"]:
            getLogger().warning(message)
        elif has_other_case or field not in (config["TIME_FIELD"], config["RATING_FIELD"]):
            raise DataError(message)


def _check_loaded_fields(path: Path, types: dict[str, str], config: Config) -> None:
    """By default RecBole loads only users and items, which is too little for many of its own models."""
    listed = "*" if config["load_col"] is None else config["load_col"].get("inter") or []
    loaded = [field for field in types if listed == "*" or field in listed]
    time, label = config["TIME_FIELD"], config["LABEL_FIELD"]
    if config["eval_args"]["order"] == "TO" and not config["benchmark_filename"] and time not in loaded:
        raise DataError(
            f"The rows of {path} are to be ordered by {time!r}, which is not loaded. "
            f"Set load_col to { {'inter': [*loaded, time]} }."
        )
    makes_labels = config["threshold"] or config["train_neg_sample_args"]["distribution"] != "none"
    scores_labels = config["MODEL_TYPE"] == ModelType.CONTEXT and config["tested_as"] in (None, "FM")
    if scores_labels and label not in loaded and not makes_labels:
        raise DataError(
            f"{config['model']} needs the field {label!r}, which is not loaded from {path}. "
            "Use --protocol=rating to predict ratings, or set threshold, or add the field to load_col."
        )


def wrong_encoding(path: Path, error: UnicodeError) -> DataError:
    return DataError(f"{path} cannot be decoded ({error}). Save it as UTF-8, or set encoding.")
