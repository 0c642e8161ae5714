"""Writing files so that a failure leaves the previous one whole."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from uuid import uuid4

from filelock import FileLock

from recbole_ext.common.errors import DataError, SettingError

PENDING = ".recbole-ext-unfinished"
_PLAN, _LOCK = ".plan.json", ".recbole-ext-lock"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` if the block succeeds."""
    draft = _draft_of(path)
    try:
        yield draft
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


@contextmanager
def filling(folder: Path, outdated: Iterable[str] = (), last: str | None = None) -> Iterator[Path]:
    """Yield an empty folder, whose files all go to `folder` if the block succeeds.

    Of the files already there, only those of the same name and those that fit an `outdated` pattern are lost.
    While files of both kinds are there, the file `last` is not, so nobody takes them for a whole.
    """
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_of(folder / "draft" if folder.is_dir() else folder)
    draft.mkdir()
    try:
        yield draft
        written = _files_in(draft)
        for name in written:
            _flush(draft / name)
        if not folder.exists():
            try:
                draft.rename(folder)
                return
            except OSError:
                # Another process may have made it meanwhile.
                if not folder.is_dir():
                    raise
        with locked(folder / _LOCK):
            _move_in(folder)
            old = {path.relative_to(folder).as_posix() for each in outdated for path in folder.glob(each)}
            write_text(draft / _PLAN, json.dumps({"last": last, "outdated": sorted(old - set(written))}))
            # From here on the new files count, and whoever comes next completes the move.
            draft.rename(folder / PENDING)
            _move_in(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def settle(folder: Path) -> None:
    """Complete a replacement of the folder's files that was cut short. Call this before reading them."""
    if not (folder / PENDING / _PLAN).is_file():
        return
    try:
        with locked(folder / _LOCK):
            _move_in(folder)
    except OSError as error:
        raise DataError(
            f"{folder} is unfinished: its new files are still in {PENDING}, and cannot be moved "
            f"({error.strerror}). Make the folder writable, or write it again."
        ) from None


def _move_in(folder: Path) -> None:
    """It can be stopped at any step, and run again."""
    pending = folder / PENDING
    if (pending / _PLAN).is_file():
        plan = json.loads((pending / _PLAN).read_bytes())
        names = [name for name in _files_in(pending) if name != _PLAN]
        if plan["last"] in names:
            (folder / plan["last"]).unlink(missing_ok=True)
        # A manifest follows the files that it names.
        for name in sorted(set(names) - {plan["last"]}, key=lambda name: (name.endswith(".json"), name)):
            (folder / name).parent.mkdir(exist_ok=True)
            (pending / name).replace(folder / name)
        for path in (folder / name for name in plan["outdated"]):
            # A plan that came with someone else's folder must not reach out of it.
            if path.parent.resolve().is_relative_to(folder.resolve()):
                path.unlink(missing_ok=True)
                if path.parent != folder:
                    with suppress(OSError):
                        path.parent.rmdir()
        if plan["last"] in names:
            (pending / plan["last"]).replace(folder / plan["last"])
    if pending.exists():
        shutil.rmtree(pending)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The system frees this lock when its process is killed."""
    with FileLock(path):
        try:
            yield
        finally:
            # A process that waits on the removed file notices, and makes another.
            with suppress(OSError):
                path.unlink()


def _files_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid4().hex}")


def _flush(path: Path) -> None:
    """Some file systems report a full disk only now."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def make_writable(folder: Path, setting: str) -> None:
    """So that a wrong folder is found before the work, and not after it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SettingError(
            f"Cannot write to {setting} {folder}: {error.strerror}. Choose another folder."
        ) from None
