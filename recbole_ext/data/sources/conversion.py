"""Tables to a data set's folder, whole or not at all."""

import re
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from logging import getLogger
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from recbole_ext.common.errors import DataError, SettingError
from recbole_ext.common.files import filling, settle
from recbole_ext.data import converted
from recbole_ext.data.sources.attribute_file import write_attributes
from recbole_ext.data.sources.columns import OPTION_OF, column_key, text_fields
from recbole_ext.data.sources.events import ORDER, EventReader, for_python
from recbole_ext.data.sources.frames import read_frame
from recbole_ext.data.sources.id_column import count_distinct, rows_of
from recbole_ext.data.sources.inter_file import Tally, write_interactions
from recbole_ext.data.sources.nested_events import with_events
from recbole_ext.data.sources.options import OF_A_CONVERSION_ALONE, ValueOptions
from recbole_ext.data.sources.summary import Conversion
from recbole_ext.data.sources.table import BadRows, Table

_WARNING = "Warning: "
_SKIPPED = "skipped-rows.txt"
_READ_APART = ("review", converted.EVENT, converted.WEIGHT, converted.BASKET)
_USERS_MARK = "# The .user file was converted with the others.\n"


@dataclass
class Source:
    interactions: Table
    items: Table | None = None
    # A publisher's catalogue may be far larger than the part that was rated.
    keeps_unrated_items: bool = True
    # Whether the order of the rows stands for their times.
    is_ordered: bool = False
    users: Table | None = None


def from_dataframe(
    frame: pd.DataFrame,
    name: str,
    out: str | Path = "dataset",
    *,
    items: pd.DataFrame | None = None,
    users: pd.DataFrame | None = None,
    **options: Any,
) -> Conversion:
    """Convert a DataFrame of interactions to a data set that RecBole can read.

    Args:
        frame: The interactions. They need a user and an item column, and may have ratings, times and
            reviews. Columns are found by their usual names.
        name: The name of the new data set.
        out: The folder in which the data set's own folder is made. Give it to a run as `data_path`.
        items: A table of the items' attributes.
        users: A table of the users' attributes.
        **options: The options of `recbole-ext convert table`, such as `user_column="customer"` or
            `overwrite=True`. Options on how a file is read, such as `encoding`, are not taken.

    Returns:
        A summary of the data set. Print it to see what was found.

    Raises:
        DataError: A column is missing, a row cannot be read, or the data set exists already.
        SettingError: An option is unknown or not valid, or `name` cannot name a folder.

    Example:
        ```python
        frame = pd.DataFrame({"user_id": ["a", "a", "b"], "item_id": [1, 2, 1], "rating": [5, 3, 4]})
        print(recbole_ext.from_dataframe(frame, "shop"))
        ```
    """
    item_table = None if items is None else read_frame(items, "`items`")
    user_table = None if users is None else read_frame(users, "`users`")
    given = ValueOptions.given(options)
    try:
        source = Source(with_events(read_frame(frame, "`frame`"), given), item_table, users=user_table)
        conversion = convert(source, name, out, given)
    except DataError as error:
        raise DataError(for_python(str(error))) from None
    notes = tuple(map(for_python, conversion.notes))
    for note in notes:
        if note.startswith(_WARNING):
            getLogger().warning(note.removeprefix(_WARNING))
    return replace(conversion, notes=notes)


def check_destination(name: str, out: str | Path, overwrite: bool) -> Path:
    if not re.fullmatch(r"\w[\w.+ -]{0,99}", str(name)) or str(name).endswith((" ", ".")):
        raise SettingError(f"The name {name!r} cannot name a folder. Use letters, digits, spaces, - and _.")
    folder = Path(out).expanduser() / str(name)
    for path in (folder, *folder.parents):
        if path.is_file():
            raise SettingError(f"{path} is a file, where a folder is needed. Choose another --out or --name.")
    settle(folder)
    if not overwrite and any((folder / file).exists() for file in _own_files(folder)):
        raise DataError(f"{folder} already holds a data set. Choose another name, or pass --overwrite.")
    return folder


def convert(source: Source, name: str, out: str | Path, options: ValueOptions) -> Conversion:
    folder = check_destination(name, out, options.overwrite)
    if source.users and not options.overwrite and (folder / f"{folder.name}.user").exists():
        raise DataError(f"{folder} already holds a .user file. Choose another name, or pass --overwrite.")
    # A .user file is ours to remove only if an earlier conversion wrote it.
    ours = [f"{folder.name}.user"] * _has_our_users(folder)
    with filling(folder, [*_own_files(folder), *ours], f"{folder.name}.inter") as draft:
        skipped = draft / _SKIPPED
        with (
            skipped.open("w", encoding="utf-8", errors="replace")
            if options.skip_bad_rows
            else nullcontext() as log
        ):
            conversion = _write(source, draft, folder, options, log)
        if not conversion.skipped:
            skipped.unlink(missing_ok=True)
    return conversion


def _has_our_users(folder: Path) -> bool:
    settings = folder / converted.FILE_NAME
    return settings.is_file() and _USERS_MARK in settings.read_text("utf-8", "replace")


def _own_files(folder: Path) -> list[str]:
    endings = (".inter", ".item", converted.DECLINED)
    return [*(folder.name + ending for ending in endings), converted.FILE_NAME, _SKIPPED]


def _write(
    source: Source, draft: Path, folder: Path, options: ValueOptions, log: TextIO | None
) -> Conversion:
    if source.is_ordered and options.time_column is None:
        options = options.model_copy(update={"time_column": ORDER})
    reader = EventReader(source.interactions, options)
    table, columns = reader.table, reader.columns
    renamed = {field: column for field, column in columns.items() if column_key(field) != column_key(column)}
    if renamed:
        origins = ", ".join(f"{field} from {column!r}" for field, column in renamed.items())
        table.notes.append(f"Read {origins}.")
    read = {*columns.values(), *reader.outcomes.columns}
    if unread := [column for column in table.columns if column not in read]:
        table.notes.append(f"Columns not read: {', '.join(repr(column[:40]) for column in unread[:20])}.")
    bad_rows = [BadRows(table, log)]
    tally = write_interactions(reader, draft / f"{folder.name}.inter", bad_rows[0])

    if kinds := tally.kinds_of_event:
        shown = ", ".join(repr(kind[:40]) for kind in kinds)
        table.notes.append(
            f"The field {converted.EVENT} is kept, with values such as {shown}. A run says which of them "
            "a list should find with --target_events, and how much each counts with --event_weights."
        )
    notes, attributes, gathered = table.notes, dict[str, str](), list[str]()
    for kind, side in (("item", source.items), ("user", source.users)):
        if side is None:
            continue
        bad_rows.append(BadRows(side, log))
        path, is_rated = draft / f"{folder.name}.{kind}", partial(rows_of, hashes=tally.hashes[kind])
        keep_all = kind == "user" or source.keeps_unrated_items
        fields, described, merged = write_attributes(
            kind, side, path, options, bad_rows[-1], is_rated, keep_all, taken=attributes
        )
        typed = ", ".join(f"{field}:{each}" for field, each in fields.items()) or "none"
        hint = " Name them in load_col to use them." if kind == "user" else ""
        notes += [f"Attributes of {described:,} of the {kind}s: {typed}.{hint}", *side.notes]
        if kind == "item":
            attributes, gathered = fields, merged
    for bad in bad_rows:
        if bad.count:
            notes.append(f"Bad rows of {bad.table.name}, listed in {_SKIPPED}: {bad.count:,}{bad.listing()}")

    unloaded = _filter_fields(options.filter_columns, attributes)
    features = [field for field in attributes if field not in unloaded]
    text_field = "review" if tally.reviews else next(iter(text_fields(features)), None)
    settings = {
        **({"unload_col": {"item": unloaded}} if unloaded else {}),
        "encoding": "utf-8-sig",
        "time_unit": "s",
        "load_col": {"inter": [field for field in columns if field not in _READ_APART]},
    }
    if converted.WEIGHT in columns:
        settings["WEIGHT_FIELD"] = converted.WEIGHT
    if {converted.BASKET, "timestamp"} <= columns.keys():
        settings["BASKET_FIELD"] = converted.BASKET
    # What was found out is kept too, because a later, shorter table may leave it open.
    found = {OPTION_OF[field]: column for field, column in renamed.items()}
    if order := reader.times.dates.found_order:
        found["date_order"] = order
    given = options.model_dump(exclude_defaults=True, exclude={*OF_A_CONVERSION_ALONE, "skip_bad_rows"})
    if kept := found | given | ({"gathered_columns": gathered} if gathered else {}):
        settings[converted.CONVERSION] = kept
    if text_field:
        settings["text_field"] = text_field
    converted.write_settings(draft, settings, _USERS_MARK if source.users else "")
    return Conversion(
        folder,
        tally.row_count,
        count_distinct(tally.hashes["user"]),
        count_distinct(tally.hashes["item"]),
        tally.range_of("rating"),
        tally.range_of("timestamp"),
        tally.repeats,
        sum(bad.count for bad in bad_rows),
        _suited_models(tally, text_field is not None),
        tuple(notes),
        tally.has_dates,
        tally.shape if tally.has_dates else None,
    )


def _filter_fields(columns: str | None, attributes: dict[str, str]) -> list[str]:
    by_key, fields = {column_key(field): field for field in attributes}, []
    for column in filter(column_key, (columns or "").split(",")):
        if not (field := by_key.get(column_key(column)) or by_key.get(f"item{column_key(column)}")):
            present = f"It has: {', '.join(attributes)}." if attributes else "Give an item table."
            raise DataError(f"--filter_columns names {column!r}, which the item table lacks. {present}")
        fields.append(field)
    return fields


def _suited_models(tally: Tally, has_text: bool) -> tuple[str, ...]:
    rated, timed = (len(set(tally.range_of(field) or ())) == 2 for field in ("rating", "timestamp"))
    ordered = timed and tally.has_histories
    suited = {
        "Blend": True,
        "TAMMF": rated,
        "ITFR": ordered,
        "AM_LST": rated and ordered,
        "HARMF": rated and has_text,
        "NMACDR (with a second data set of the same users)": rated,
        "BPR": not rated and not ordered,
    }
    return tuple(model for model, fits in suited.items() if fits)
