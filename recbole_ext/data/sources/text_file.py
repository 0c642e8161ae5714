"""The lines of a file that may be gzipped, or inside a zip archive."""

import errno
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.limits import FREELY_UNPACKED, LONGEST_ROW, MOST_EMPTY_LINES, check_expansion

UNPACK_IT = "If it is the right file, unpack it first."
_NO_CONTENT = ' \t\r\n,;|"[]{}'
_BYTES_AT_ONCE = 2**20

# A pathlib.Path or a file in an archive, whose declared types have too little in common.
File = Any


class _BoundedGzip(gzip.GzipFile):
    """A gzip file does not state its size reliably, so it is measured while it is read."""

    def __init__(self, file: File, packed: Any) -> None:
        super().__init__(fileobj=packed, mode="rb")
        self._file, self._packed, self._unpacked = file, packed, 0

    def read1(self, size: int = -1) -> bytes:
        data = super().read1(size)
        self._unpacked += len(data)
        check_expansion(self._file, self._packed.tell(), self._unpacked, UNPACK_IT)
        return data


def is_gzipped(file: File) -> bool:
    return file.name.lower().endswith(".gz")


def check_gzip(file: File) -> None:
    """Unpacking is far quicker than converting, so a look ahead brings the refusal at once."""
    if is_gzipped(file):
        with unpacked(file) as raw:
            while raw.tell() <= FREELY_UNPACKED and raw.read1(_BYTES_AT_ONCE):
                pass


@contextmanager
def unpacked(file: File) -> Iterator[Any]:
    if not file.is_file():
        raise DataError(f"{file} {'is a folder' if file.is_dir() else 'does not exist'}. Name a file.")
    try:
        with ExitStack() as stack:
            try:
                raw: Any = stack.enter_context(file.open("rb"))
            except OSError as error:
                # A damaged zip archive may point to before its own start.
                raise zipfile.BadZipFile(error) if error.errno == errno.EINVAL else error from None
            except RuntimeError as error:
                # A zip archive with a password, or packed in a way that Python lacks.
                raise DataError(f"{file} cannot be unpacked here ({error}). Unpack it first.") from None
            yield stack.enter_context(_BoundedGzip(file, raw)) if is_gzipped(file) else raw
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise DataError(f"{file} is cut short or damaged ({error}). Copy or download it again.") from None


def lines_of(file: File, encoding: str | None) -> Iterator[str]:
    """With their line endings."""
    with unpacked(file) as raw, io.TextIOWrapper(raw, encoding or "utf-8", newline="") as text:
        try:
            number, line = 1, text.readline(LONGEST_ROW + 1).removeprefix("\ufeff")
            empty = 0
            if line.count("\0") > len(line) / 4:
                raise UnicodeError("it is full of zero bytes")
            while line:
                if len(line) >= LONGEST_ROW:
                    raise DataError(
                        f"{file}, line {number} reaches the limit of {LONGEST_ROW:,} characters. "
                        "Put each row on a line of its own."
                    )
                if not line.lstrip(_NO_CONTENT):
                    empty += 1
                    # Some programs write an empty line after each row.
                    if empty > MOST_EMPTY_LINES + 2 * (number - empty):
                        raise DataError(
                            f"{file} is mostly empty lines, past the limit of {MOST_EMPTY_LINES:,}. "
                            "Remove them."
                        )
                yield line
                number, line = number + 1, text.readline(LONGEST_ROW)
        except UnicodeError as error:
            raise DataError(
                f"{file} is not {encoding or 'UTF-8'} text ({getattr(error, 'reason', error)}). Save it as "
                "UTF-8, or name its encoding, as in --encoding=windows-1252 or --encoding=utf-16."
            ) from None
