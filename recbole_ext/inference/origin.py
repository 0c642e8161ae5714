"""Where a loaded model came from."""

from pathlib import Path
from typing import NamedTuple


class Origin(NamedTuple):
    """The folder that a model was loaded from, and the updates that it had then."""

    folder: Path | None
    updates: frozenset[str]
    # Also if that added nothing, as when a command is run again.
    is_updated: bool = False
