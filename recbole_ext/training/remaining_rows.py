"""Copies of a data set's files without the removed users and items, for a refit."""

import shutil
from math import nan
from pathlib import Path

from recbole_ext.common.time_units import tick_of
from recbole_ext.data.converted import DECLINED, FILE_NAME, FORMAT_KEY
from recbole_ext.data.datasets.cross_domain import source_config
from recbole_ext.data.files import atomic
from recbole_ext.training.tombstones import Tombstones, hash_of

from recbole.config import Config

# The events come first, since they tell who has come back.
_ENDINGS = (".inter", DECLINED, ".user", ".item", ".link")


def copy_data(config: Config, folder: Path) -> None:
    folder.mkdir(parents=True)
    for path in Path(config["data_path"]).iterdir():
        if path.is_file() and (path.name == FILE_NAME or path.name.startswith(f"{config['dataset']}.")):
            shutil.copy2(path, folder)


def leave_out(removed: Tombstones, config: Config, scratch: Path) -> None:
    """Point `config` at copies in `scratch`. Of a removed user, only rows dated after the removal stay."""
    if config["source_domain"]:
        source, root = source_config(config), scratch / "source"
        # The source has items of its own, whose ids may be the same.
        _copy_without(removed._replace(items=[]), source, copy := root / source["dataset"])
        if not (copy / FILE_NAME).is_file():
            # With no such file, the name ml-100k would lead to RecBole's own folder.
            (copy / FILE_NAME).write_text(f"{FORMAT_KEY}: 0\n", "utf-8")
        config["source_domain"] = config["source_domain"] | {"data_path": str(root)}
    _copy_without(removed, config, copy := scratch / "target" / config["dataset"])
    config["data_path"] = str(copy)


def _copy_without(removed: Tombstones, config: Config, folder: Path) -> None:
    copy_data(config, folder)
    returned: set[str] = set()
    for ending in _ENDINGS:
        for path in folder.glob(f"*{ending}"):
            _filter(Path(config["data_path"], path.name), path, removed, config, returned)


def _filter(original: Path, copy: Path, removed: Tombstones, config: Config, returned: set[str]) -> None:
    """Line by line, so that any reader finds the other rows exactly as they were."""
    header, items = list(atomic.read_header(original, config)), set(removed.items)
    fields = [config[f"{key}_FIELD"] for key in ("USER_ID", "ITEM_ID", "TIME")]
    copy.unlink()
    with (
        original.open(encoding=config["encoding"]) as lines,
        copy.open("w", encoding=config["encoding"]) as out,
    ):
        out.write(lines.readline())
        for line in lines:
            cells = dict(zip(header, line.split(config["field_separator"]), strict=False))
            user, item, time = (cells.get(field, "").strip() for field in fields)
            if item in items:
                continue
            if (at := removed.users.get(hash_of(user))) is not None:
                if not (user in returned if copy.suffix == ".user" else _seconds(time, config) > at):
                    continue
                returned.add(user)
            out.write(line)
    # A refit compares the time of an update with that of the file.
    shutil.copystat(original, copy)


def _seconds(cell: str, config: Config) -> float:
    try:
        return (time := float(cell)) * tick_of(config["time_unit"], time)
    except ValueError:
        return nan
