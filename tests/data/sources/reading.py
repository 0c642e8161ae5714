"""What the tests of the readers share."""

import io
import zipfile
from pathlib import Path

from openpyxl import Workbook

from recbole_ext.cli import main


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def convert(file, *flags, kind="table"):
    return main(["convert", kind, file, "--name=shop", "--overwrite", *flags])


def written(suffix="inter"):
    """The rows below the header, with commas between the cells."""
    return Path(f"dataset/shop/shop.{suffix}").read_text("utf-8").replace("\t", ",").splitlines()[1:]


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def workbook(rows, formats=None, edits=None):
    """`formats` are by cell. `edits` replace text in the XML, to write what openpyxl does not."""
    book = Workbook()
    book.calculation.fullCalcOnLoad = False
    for row in rows:
        book.active.append(row)
    for cell, number_format in (formats or {}).items():
        book.active[cell].number_format = number_format
    book.save(packed := io.BytesIO())
    with zipfile.ZipFile(packed) as archive:
        # The spelling of an empty tag depends on whether lxml is installed.
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    parts = {
        name: text.replace("<v />", "<v></v>").replace("<v/>", "<v></v>") for name, text in parts.items()
    }
    for old, new in (edits or {}).items():
        assert any(old in text for text in parts.values())
        parts = {name: text.replace(old, new) for name, text in parts.items()}
    return zipped(parts)
