"""The settings file that marks a folder as a converted data set."""

from pathlib import Path
from typing import Any

import yaml

from recbole_ext.common.errors import DataError
from recbole_ext.common.files import settle

FILE_NAME = "recbole-ext.yaml"
# The field that says what kind of event a row is.
EVENT = "event"
# The fields that have a converted table's quantities, and its orders.
WEIGHT, BASKET = "weight", "basket"
FORMAT_KEY, FORMAT_VERSION = "data_format", 2
# The setting that says how the tables were read, so that later ones are read alike.
CONVERSION = "conversion"
# The ending of the file that has the rows that say no.
DECLINED = ".declined"


def write_settings(folder: Path, settings: dict[str, Any], comment: str) -> None:
    body = yaml.safe_dump({FORMAT_KEY: FORMAT_VERSION, **settings}, sort_keys=False, default_flow_style=None)
    (folder / FILE_NAME).write_text(
        f"# Every run on this data set starts from these settings.\n{comment}{body}", "utf-8"
    )


def read_settings(folder: Path) -> dict[str, Any]:
    """Empty if the data set was not converted."""
    settle(folder)
    path = folder / FILE_NAME
    if not path.is_file():
        return {}
    try:
        settings = yaml.load(path.read_bytes(), Loader=yaml.FullLoader)
    except (yaml.YAMLError, ValueError) as error:
        raise DataError(f"Correct the YAML in {path}: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict) or not isinstance(settings.get(FORMAT_KEY), int):
        raise DataError(f"{path} lacks the line `{FORMAT_KEY}: {FORMAT_VERSION}`. Put it back.")
    if settings[FORMAT_KEY] > FORMAT_VERSION:
        raise DataError(f"{folder} was converted by a newer recbole-ext. Upgrade, or convert it again.")
    return settings
