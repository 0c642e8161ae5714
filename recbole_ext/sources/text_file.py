"""The lines of a file that may be gzipped, or inside a zip archive."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from recbole_ext.errors import DataError

LONGEST_LINE = 10_000_000

# A pathlib.Path or a file in an archive, whose declared types have too little in common.
File = Any


@contextmanager
def unpacked(file: File) -> Iterator[Any]:
    if not file.is_file():
        raise DataError(f"{file} {'is a folder' if file.is_dir() else 'does not exist'}. Name a file.")
    try:
        with ExitStack() as stack:
            try:
                raw: Any = stack.enter_context(file.open("rb"))
            except RuntimeError as error:
                # A zip archive with a password, or packed in a way that Python lacks.
                raise DataError(f"{file} cannot be unpacked here ({error}). Unpack it first.") from None
            yield stack.enter_context(gzip.open(raw)) if file.name.lower().endswith(".gz") else raw
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise DataError(f"{file} is cut short or damaged ({error}). Copy or download it again.") from None


def lines_of(file: File, encoding: str | None) -> Iterator[str]:
    """With their line endings."""
    with unpacked(file) as raw, io.TextIOWrapper(raw, encoding or "utf-8", newline="") as text:
        try:
            number, line = 1, text.readline(LONGEST_LINE + 1).removeprefix("\ufeff")
            if line.count("\0") > len(line) / 4:
                raise UnicodeError("it is full of zero bytes")
            while line:
                if len(line) >= LONGEST_LINE:
                    raise DataError(
                        f"{file}, line {number} reaches the limit of {LONGEST_LINE:,} characters. "
                        "Put each row on a line of its own."
                    )
                yield line
                number, line = number + 1, text.readline(LONGEST_LINE)
        except UnicodeError as error:
            raise DataError(
                f"{file} is not {encoding or 'UTF-8'} text ({getattr(error, 'reason', error)}). Save it as "
                "UTF-8, or name its encoding, as in --encoding=windows-1252 or --encoding=utf-16."
            ) from None
