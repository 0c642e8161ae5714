"""A user's files, read by the endings of their names."""

import re
from collections.abc import Collection
from pathlib import Path

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources import parts_folder
from recbole_ext.data.sources.archives import files_in, is_archive, size_of
from recbole_ext.data.sources.columns import IDS, id_names, key_names
from recbole_ext.data.sources.conversion import Source
from recbole_ext.data.sources.delimited import read_delimited
from recbole_ext.data.sources.frames import read_parquet
from recbole_ext.data.sources.json_lines import read_json_lines
from recbole_ext.data.sources.nested_events import with_events
from recbole_ext.data.sources.options import FileOptions
from recbole_ext.data.sources.table import Table
from recbole_ext.data.sources.text_file import File, check_gzip, unpacked
from recbole_ext.data.sources.typed_cells import TypedColumn

JSON_ENDINGS = (".jsonl", ".ndjson", ".json")
_PARQUET_ENDINGS = (".parquet", ".pq", ".parquet.gzip")
_DEEPEST_PARTITION = 12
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
    """CSV, TSV, Excel, JSON Lines or Parquet, plain, gzipped or alone in an archive; or a folder of parts."""
    return Source(read_interactions(path, options), read_attributes(items, options) if items else None)


def read_interactions(file: File, options: FileOptions, ids: Collection[str] = IDS) -> Table:
    return with_events(_read_table(file, options, options.columns, id_names(options, ids)), options)


def read_attributes(file: File, options: FileOptions, kind: str = "item") -> Table:
    """`kind` is item or user."""
    # These options describe the interactions alone.
    own = options.model_copy(update=dict.fromkeys(("separator", "sheet", "skip_lines")))
    return _read_table(file, own, getattr(options, f"{kind}s_columns"), [key_names(kind, options)])


def refuse_packed(file: File) -> None:
    for endings, remedy in _REMEDIES.items():
        if has_ending(file, endings):
            raise DataError(f"{file} cannot be read as it is. {remedy}")


def only_table(file: File) -> File:
    """The file, or the one table in it if it is an archive or a folder."""
    return _only_one(file, _tables_in(file))


def _tables_in(source: File) -> list[File]:
    if not (isinstance(source, Path) and (source.is_dir() or is_archive(source))):
        return [source]
    files = files_in(source, _DEEPEST_PARTITION)
    parts_folder.refuse_versioned(source, files)
    tables = [each for each in files if not _NO_TABLE.fullmatch(each.name)]
    return [each for each in tables if not parts_folder.is_bookkeeping(each, source)] or tables


def _only_one(source: File, tables: list[File]) -> File:
    if len(tables) != 1:
        held = ", ".join(each.name for each in tables[:10]) or "nothing"
        remedy = "Name the file." if source.is_dir() else "Unpack it, and name the file."
        raise DataError(f"{source} holds {held}, but must hold one table. {remedy}")
    refuse_packed(tables[0])
    check_gzip(tables[0])
    return tables[0]


def _read_table(file: File, options: FileOptions, columns: str | None, keys: list[list[str]]) -> Table:
    typed: dict[str, TypedColumn] = {}

    def read(each: File) -> Table:
        if has_ending(each, JSON_ENDINGS):
            return read_json_lines(each, options.encoding)
        if _is_parquet(each):
            return read_parquet(each, typed)
        if has_ending(each, (".xlsx", ".xlsm")):
            # Other conversions should not pay for the import of openpyxl.
            from recbole_ext.data.sources.workbook import read_workbook

            return read_workbook(each, options.sheet, columns, keys, options.skip_lines)
        return read_delimited(each, options, columns, keys)

    tables = _tables_in(file)
    if len(tables) > 1 or (tables and tables[0] is not file and parts_folder.partition_of(tables[0], file)):
        # Spark writes an empty file for a task that had no rows.
        parts = [each for each in tables if size_of(each)]
        if parts and all(parts_folder.is_named_like_a_part(each) or _is_parquet(each) for each in parts):
            return parts_folder.read_parts(file, parts, lambda part: read(_only_one(file, [part])))
    return read(_only_one(file, tables))


def _is_parquet(file: File) -> bool:
    if "." in file.name:
        return has_ending(file, _PARQUET_ENDINGS)
    # Hive and Athena give their parts no ending.
    with unpacked(file) as raw:
        return raw.read(4) == b"PAR1"
