"""The files in a folder, a zip archive or a tar archive, which are read where they lie."""

import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from recbole_ext.errors import DataError
from recbole_ext.sources.text_file import File

TAR_ENDINGS = (".tar", ".tgz", ".tar.gz")
_DEEPEST_FOLDER = 3


def is_archive(file: File) -> bool:
    return file.name.lower().endswith((".zip", *TAR_ENDINGS)) and file.is_file()


def files_in(source: Path) -> list[File]:
    """Hidden files are left out. A tar archive inside stands for its own files."""
    if source.name.lower().endswith(TAR_ENDINGS) and source.is_file():
        return _members(source)
    try:
        root = source if source.is_dir() else zipfile.Path(source)
    except zipfile.BadZipFile:
        raise DataError(f"{source} is not a whole zip archive. Download it again.") from None
    found = sorted(_walk(root, _DEEPEST_FOLDER), key=str)
    tars = [file for file in found if file.name.lower().endswith(TAR_ENDINGS) and not source.is_dir()]
    return [
        each for file in found for each in (_members(file) if any(file is tar for tar in tars) else [file])
    ]


def _walk(folder: File, depth: int) -> Iterator[File]:
    for entry in (entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))):
        if entry.is_file():
            yield entry
        elif depth and entry.is_dir():
            yield from _walk(entry, depth - 1)


@dataclass(frozen=True, eq=False, repr=False)
class _Member:
    """As much of a path as the readers need."""

    archive: File
    entry: tarfile.TarInfo
    siblings: list["_Member"]

    def __str__(self) -> str:
        return f"{self.archive}/{PurePosixPath(self.entry.name)}"

    @property
    def name(self) -> str:
        return PurePosixPath(self.entry.name).name

    @property
    def parent(self) -> "_Member":
        return self

    def iterdir(self) -> list["_Member"]:
        return self.siblings

    def is_file(self) -> bool:
        return True

    @contextmanager
    def open(self, mode: str) -> Iterator[Any]:
        with _opened(self.archive) as tar:
            yield tar.extractfile(self.entry)


def _members(archive: File) -> list[File]:
    members: list[_Member] = []
    with _opened(archive) as tar:
        entries = [entry for entry in tar if entry.isfile() and not Path(entry.name).name.startswith(".")]
    members += [_Member(archive, entry, members) for entry in sorted(entries, key=lambda entry: entry.name)]
    return members


@contextmanager
def _opened(archive: File) -> Iterator[tarfile.TarFile]:
    try:
        with archive.open("rb") as raw, tarfile.open(fileobj=raw) as tar:
            yield tar
    except (tarfile.TarError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        cause = str(error).partition(":")[0]
        raise DataError(f"{archive} is not a whole tar archive ({cause}). Download it again.") from None
