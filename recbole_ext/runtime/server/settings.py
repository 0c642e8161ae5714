"""What the command tells its workers, through the environment."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from recbole_ext.runtime.engine import Engine

TOKEN, METRICS_FOLDER, _SETTINGS = "RECBOLE_EXT_TOKEN", "PROMETHEUS_MULTIPROC_DIR", "RECBOLE_EXT_SERVER"


class Settings(NamedTuple):
    model: str
    loader: str
    loader_arguments: Sequence[str]
    request_log: str | None

    @classmethod
    def from_environment(cls) -> "Settings":
        return cls(*json.loads(os.environ[_SETTINGS]))

    def put_in_environment(self) -> None:
        os.environ[_SETTINGS] = json.dumps(self)

    def open_engine(self, folder: Path) -> "Engine":
        return resolve_name(self.loader)(folder, *self.loader_arguments)
