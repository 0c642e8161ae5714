"""The files in a folder, a zip archive or a tar archive, which are read where they lie."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.limits import check_expansion
from recbole_ext.data.sources.text_file import UNPACK_IT, File

TAR_ENDINGS = (".tar", ".tgz", ".tar.gz")
_DEEPEST_FOLDER = 3


def is_archive(file: File) -> bool:
    return file.name.lower().endswith((".zip", *TAR_ENDINGS)) and file.is_file()


def files_in(source: File, depth: int = _DEEPEST_FOLDER) -> list[File]:
    """Hidden files are left out. A tar archive inside a zip archive stands for its own files."""
    if source.is_dir():
        return sorted(_walk(source, depth), key=str)
    if _is_tar(source):
        return _members(source)
    try:
        archive = zipfile.ZipFile(source)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
        raise DataError(f"{source} is not a whole zip archive. Download it again.") from None
    # Python reads no more of a file than the size that the archive states.
    check_expansion(source, size_of(source), sum(entry.file_size for entry in archive.infolist()), UNPACK_IT)
    found = sorted(_walk(zipfile.Path(archive), depth), key=str)
    return [each for file in found for each in (_members(file) if _is_tar(file) else [file])]


def size_of(file: File) -> int:
    if isinstance(file, Path):
        return file.stat().st_size
    return file.entry.size if isinstance(file, _Member) else file.root.getinfo(file.at).file_size


def _is_tar(file: File) -> bool:
    return file.name.lower().endswith(TAR_ENDINGS)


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
    packed, unpacked = size_of(archive), 0
    with _opened(archive) as tar:
        for entry in tar:
            unpacked += tarfile.BLOCKSIZE + entry.size
            check_expansion(archive, packed, unpacked, UNPACK_IT)
            if entry.isfile() and not Path(entry.name).name.startswith("."):
                members.append(_Member(archive, entry, members))
    members.sort(key=lambda member: member.entry.name)
    return members


@contextmanager
def _opened(archive: File) -> Iterator[tarfile.TarFile]:
    try:
        with archive.open("rb") as raw, tarfile.open(fileobj=raw) as tar:
            yield tar
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = str(error).partition(":")[0]
        raise DataError(f"{archive} is not a whole tar archive ({cause}). Download it again.") from None
