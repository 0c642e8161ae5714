"""The file that keeps a study. It needs no database, and several processes can share it."""

import json
from pathlib import Path

from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage

from recbole_ext.files import replacing


def open_journal(path: Path) -> tuple[JournalStorage, list[str]]:
    """The storage, and a note if a kill or a full disk had damaged it."""
    lock, notes = JournalFileOpenLock(str(path.absolute())), []
    lock.acquire()
    try:
        lines = path.read_bytes().splitlines(keepends=True) if path.is_file() else []
        whole = next((number for number, line in enumerate(lines) if not _is_whole(line)), len(lines))
        if whole < len(lines):
            aside = path.with_name(f"{path.name}.damaged")
            for target, kept in ((aside, lines), (path, lines[:whole])):
                with replacing(target) as draft:
                    draft.write_bytes(b"".join(kept))
            notes.append(f"{path} was damaged at line {whole + 1}, so the search went on from there.")
    finally:
        lock.release()
    return JournalStorage(JournalFileBackend(str(path.absolute()), lock)), notes


def _is_whole(line: bytes) -> bool:
    try:
        return line.endswith(b"\n") and "op_code" in json.loads(line)
    except (ValueError, TypeError):
        return False
