"""A user's files, read by the endings of their names."""

import re
from pathlib import Path

from recbole_ext.errors import DataError
from recbole_ext.sources.archives import files_in, is_archive
from recbole_ext.sources.columns import key_names, wanted_names
from recbole_ext.sources.conversion import Source
from recbole_ext.sources.delimited import read_delimited
from recbole_ext.sources.frames import read_parquet
from recbole_ext.sources.json_lines import read_json_lines
from recbole_ext.sources.options import FileOptions
from recbole_ext.sources.table import Table
from recbole_ext.sources.text_file import File
from recbole_ext.sources.workbook import read_workbook

JSON_ENDINGS = (".jsonl", ".ndjson", ".json")
_PARQUET_ENDINGS = (".parquet", ".pq", ".parquet.gzip")
_NO_TABLE = re.compile(
    r"(readme|licen[cs]e|notice|citation|thumbs\.db|desktop\.ini).*|.*\.(md|pdf|html?)", re.I
)
_REMEDIES = {
    (".xls", ".xlsb", ".ods", ".numbers"): "Save the sheet as .xlsx or CSV.",
    (".7z", ".bz2", ".xz", ".zst", ".rar"): "Unpack it first.",
}


def has_ending(file: File, endings: tuple[str, ...]) -> bool:
    return file.name.lower().removesuffix(".gz").endswith(endings)


def read(path: Path, items: Path | None, options: FileOptions) -> Source:
    """CSV, TSV, Excel, JSON Lines or Parquet, plain, gzipped or alone in an archive."""
    return Source(read_interactions(path, options), read_items(items, options) if items else None)


def read_interactions(file: File, options: FileOptions) -> Table:
    keys = [wanted_names("user_id", options.user_column), wanted_names("item_id", options.item_column)]
    return _read_table(file, options, options.columns, keys)


def read_items(file: File, options: FileOptions) -> Table:
    return _read_table(file, _of_attributes(options), options.items_columns, [key_names("item", options)])


def read_users(file: File, options: FileOptions) -> Table:
    return _read_table(file, _of_attributes(options), options.users_columns, [key_names("user", options)])


def refuse_packed(file: File) -> None:
    for endings, remedy in _REMEDIES.items():
        if has_ending(file, endings):
            raise DataError(f"{file} cannot be read as it is. {remedy}")


def _of_attributes(options: FileOptions) -> FileOptions:
    """These options describe the interactions alone."""
    return options.model_copy(update=dict.fromkeys(("separator", "sheet", "skip_lines")))


def only_table(file: File) -> File:
    """The file, or the one table in it if it is an archive."""
    if isinstance(file, Path) and is_archive(file):
        tables = [each for each in files_in(file) if not _NO_TABLE.fullmatch(each.name)]
        if len(tables) != 1:
            held = ", ".join(each.name for each in tables[:10]) or "nothing"
            raise DataError(f"{file} holds {held}, but must hold one table. Unpack it, and name the file.")
        (file,) = tables
    refuse_packed(file)
    return file


def _read_table(file: File, options: FileOptions, columns: str | None, keys: list[list[str]]) -> Table:
    file = only_table(file)
    if has_ending(file, JSON_ENDINGS):
        return read_json_lines(file, options.encoding)
    if has_ending(file, _PARQUET_ENDINGS):
        return read_parquet(file)
    if has_ending(file, (".xlsx", ".xlsm")):
        return read_workbook(file, options.sheet, columns, keys)
    return read_delimited(file, options, columns, keys)
