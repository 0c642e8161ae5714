"""Opening the files that a saved model is given, with the options of its conversion where they need them."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources import user_tables
from recbole_ext.data.sources.columns import (
    IDS,
    OPTION_OF,
    choose_columns,
    column_key,
    key_names,
    missing_column,
    pick,
)
from recbole_ext.data.sources.options import LATER_OPTIONS, FileOptions, ValueOptions
from recbole_ext.data.sources.table import Table
from recbole_ext.runtime.run_options import FIELD_OF, fitting_options, stored_options

_OF_FILES = FileOptions.model_fields.keys() - ValueOptions.model_fields.keys()


def of_values(options: FileOptions) -> dict[str, Any]:
    """Those that are left to obey once a file is open."""
    return options.model_dump(exclude_defaults=True, include=set(LATER_OPTIONS) - _OF_FILES)


def open_events(path: Path, given: FileOptions, config: Any, needed: Collection[str] = IDS) -> Table:
    def read(options: FileOptions) -> Table:
        table = user_tables.read_interactions(path.expanduser(), options, needed)
        others = {option: "none" for field, option in OPTION_OF.items() if field not in needed}
        choose_columns(table, fitting_options(table, given, config).model_copy(update=others), needed)
        return table

    return _first_that_reads(read, given, config)


def id_column(table: Table, kind: str, given: ValueOptions, config: Any) -> str:
    option, stored = f"{kind}s_id_column", stored_options(config).get(f"{kind}_column", "")
    options = fitting_options(table, given, config)
    names = key_names(kind, options) + [column_key(stored)] * bool(stored and not getattr(options, option))
    if (key := pick(table, names, option)) is None:
        raise missing_column(table, option, getattr(options, option))
    return key


def open_attributes(path: Path, kind: str, given: FileOptions, config: Any) -> Table:
    def read(options: FileOptions) -> Table:
        table = user_tables.read_attributes(path.expanduser(), options, kind)
        id_column(table, kind, given, config)
        return table

    return _first_that_reads(read, given, config)


def _first_that_reads(read: Callable[[FileOptions], Table], given: FileOptions, config: Any) -> Table:
    """Today's file may be saved otherwise than the first one was, so the fewest stored options count."""
    stored, options = stored_options(config), given.model_dump(exclude_defaults=True)
    names = {key: stored.get(key) or config[field] for key, field in FIELD_OF.items() if "_ID_" in field}
    of_files = {key: stored[key] for key in stored.keys() & _OF_FILES}
    sheet = {key: stored[key] for key in of_files.keys() & {"sheet"}}
    tries = [sheet, sheet | names, {}, names, of_files, of_files | names]
    errors = []
    for more in (more for place, more in enumerate(tries) if more not in tries[:place]):
        try:
            table = read(FileOptions.read(more | options))
            # A wrong encoding shows only where the first such letter is.
            for _ in table.values(table.columns[0]) if "encoding" in of_files else ():
                pass
            return table
        except DataError as error:
            errors += [] if more else [error]
    raise errors[0]
