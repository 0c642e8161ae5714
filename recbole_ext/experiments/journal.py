"""The file that keeps a study. It needs no database, and several processes can share it."""

import json
import os
from pathlib import Path
from typing import Any

from optuna.storages.journal import JournalFileBackend, JournalStorage

from recbole_ext.common.files import locked, replacing

_START = b'{"op_code":'


def open_journal(path: Path) -> tuple[JournalStorage, list[str]]:
    """The storage, and a note if a kill or a full disk had damaged it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    journal = _Journal(path.absolute())
    notes = journal.repair()
    return JournalStorage(journal), notes


class _Journal(JournalFileBackend):
    """Optuna's own locks outlive a killed process, and it appends to a line that was cut short."""

    def __init__(self, path: Path) -> None:
        self._path, self._guard = path, path.with_name(f".{path.name}.lock")
        super().__init__(str(path))

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = "".join(json.dumps(log, separators=(",", ":")) + "\n" for log in logs)
        with locked(self._guard), self._path.open("r+b", buffering=0) as file:
            end = file.seek(0, os.SEEK_END)
            file.seek(max(end - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                file.seek(0)
                end = file.truncate(file.read().rfind(b"\n") + 1)
            file.seek(end)
            if file.write(lines.encode()) < len(lines):
                raise OSError(f"Cannot write {self._path}. Is the disk full? Finished trials are kept.")
            os.fsync(file.fileno())

    def repair(self) -> list[str]:
        """A record that was cut short never took effect. Other damage ends the file."""
        with locked(self._guard):
            lines, kept = self._path.read_bytes().splitlines(keepends=True), []
            for line in lines:
                record = line[max(line.rfind(_START), 0) :]
                if not _is_whole(record):
                    break
                kept.append(record)
            if kept == lines:
                return []
            with replacing(self._path.with_name(f"{self._path.name}.damaged")) as draft:
                draft.write_bytes(b"".join(lines))
            with replacing(self._path) as draft:
                draft.write_bytes(b"".join(kept))
        return [f"{self._path.name} was damaged, so the search went on from its {len(kept)} whole records."]


def _is_whole(line: bytes) -> bool:
    try:
        return line.endswith(b"\n") and "op_code" in json.loads(line)
    except (ValueError, TypeError):
        return False
