"""A user's files, read by the endings of their names."""

from pathlib import Path

from recbole_ext.errors import DataError
from recbole_ext.sources.columns import key_names, wanted_names
from recbole_ext.sources.conversion import Source
from recbole_ext.sources.delimited import read_delimited
from recbole_ext.sources.frames import read_parquet
from recbole_ext.sources.json_lines import read_json_lines
from recbole_ext.sources.options import FileOptions
from recbole_ext.sources.table import Table
from recbole_ext.sources.text_file import File

JSON_ENDINGS = (".jsonl", ".ndjson", ".json")
_PARQUET_ENDINGS = (".parquet", ".pq", ".parquet.gzip")
_REMEDIES = {
    (".xlsx", ".xls", ".ods", ".numbers"): "Save the sheet as CSV.",
    (".zip", ".tar", ".tgz", ".7z", ".bz2", ".xz", ".zst", ".rar"): "Unpack it first.",
}


def has_ending(file: File, endings: tuple[str, ...]) -> bool:
    return file.name.lower().removesuffix(".gz").endswith(endings)


def read(path: Path, items: Path | None, options: FileOptions) -> Source:
    """CSV, TSV, JSON Lines or Parquet, plain or gzipped."""
    return Source(read_interactions(path, options), read_items(items, options) if items else None)


def read_interactions(file: File, options: FileOptions) -> Table:
    keys = [wanted_names("user_id", options.user_column), wanted_names("item_id", options.item_column)]
    return _read_table(file, options.encoding, options.separator, options.columns, keys)


def read_items(file: File, options: FileOptions) -> Table:
    return _read_table(file, options.encoding, None, options.items_columns, [key_names("item", options)])


def read_users(file: File, options: FileOptions) -> Table:
    return _read_table(file, options.encoding, None, options.users_columns, [key_names("user", options)])


def refuse_packed(file: File) -> None:
    for endings, remedy in _REMEDIES.items():
        if has_ending(file, endings):
            raise DataError(f"{file} cannot be read as it is. {remedy}")


def _read_table(
    file: File, encoding: str | None, separator: str | None, columns: str | None, keys: list[list[str]]
) -> Table:
    refuse_packed(file)
    if has_ending(file, JSON_ENDINGS):
        return read_json_lines(file, encoding)
    if has_ending(file, _PARQUET_ENDINGS):
        return read_parquet(file)
    return read_delimited(file, encoding, separator, columns, keys)
