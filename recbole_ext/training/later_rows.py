"""A copy of a data set's files with the rows that only `update` was given, for a refit."""

from logging import getLogger
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_ext.common.time_units import DAY, EARLIEST, tick_of
from recbole_ext.data.converted import BASKET, DECLINED, EVENT, WEIGHT
from recbole_ext.data.datasets.meaning import EventMeaning
from recbole_ext.data.datasets.passed_over import CANCELLED, as_purchases
from recbole_ext.data.files import atomic
from recbole_ext.data.files.atomic_rows import append, as_cell, read_whole, write_whole
from recbole_ext.data.item_columns import Column, as_labels
from recbole_ext.data.kinds import plain_kind
from recbole_ext.data.run_filters import RunFilters
from recbole_ext.data.sources.returns import amounts_left, are_returns, keys_of
from recbole_ext.models import registry
from recbole_ext.models.rating_model import RatingBase
from recbole_ext.training.journal import FIELD, PAIR, Journal, are_open_returns, purchases_in
from recbole_ext.training.remaining_rows import copy_data

from recbole.config import Config


def write_with_updates(config: Config, journal: Journal, folder: Path) -> Journal:
    """Fill `folder`, and return the journal without what the data files have or overrule."""
    copy_data(config, folder)
    events = _add_events(config, journal.events, folder)
    cells = [_merge_cells(config, kind, journal.cells, events, folder) for kind in ("item", "user")]
    return journal._replace(events=events, cells=pd.concat(cells, ignore_index=True))


def _merge_cells(
    config: Config, kind: str, cells: pd.DataFrame, events: pd.DataFrame, folder: Path
) -> pd.DataFrame:
    """The file's cell wins only if it has changed since the update. A new column is no feature."""
    key, path = config[f"{kind.upper()}_ID_FIELD"], folder / f"{config['dataset']}.{kind}"
    cells = cells[cells["kind"] == kind]
    if not path.is_file() or key not in atomic.read_header(path, config):
        return cells
    (rows, types), written_at = read_whole(path, config), path.stat().st_mtime
    rows = rows.drop_duplicates(key).set_index(key).astype(object)
    # RecBole drops the events of an id that the file lacks.
    ids = pd.Index([*cells["id"], *events[f"{kind}_id"][events.is_positive]], dtype=object).unique()
    is_described = cells["id"].isin(rows.index)
    rows = rows.reindex(rows.index.append(ids[~ids.isin(rows.index)]))

    in_file = pd.Series("", cells.index, object)
    for field, own in cells[cells.field.isin(rows.columns)].groupby("field"):
        in_file[own.index] = rows[field].reindex(own["id"]).map(as_cell).to_numpy()
    is_newer = (in_file != "") & (in_file != cells.before) & (in_file != cells.in_file)
    is_newer &= cells["at"] < written_at
    is_done = np.where(cells.field == "", is_described, is_newer | (in_file == cells.cell))
    if overruled := int((is_newer & (in_file != cells.cell)).sum()):
        getLogger().warning(f"Cells that update gave, and that {path.name} has changed since: {overruled:,}.")
    cells = cells.assign(before=in_file, in_file=in_file)[~is_done]
    for field, own in cells[cells.field.isin(rows.columns)].groupby("field"):
        if types[field] == "token" and (own["type"] == "token_seq").any():
            single = Column(type="token", cells=rows[field].map(as_cell).tolist())
            types[field], rows[field] = "token_seq", as_labels(single, config["seq_separator"])["cells"]
        rows.loc[own["id"], field] = own.cell.to_numpy()
    write_whole(path, rows.reset_index(names=key), types, config)
    return cells


def _add_events(config: Config, events: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Add them to the interaction files. Returns those that the files neither have nor overrule."""
    paths = [folder / path.name for path in atomic.interaction_files(config)]
    user, item, rating, time = (config[f"{key}_FIELD"] for key in ("USER_ID", "ITEM_ID", "RATING", "TIME"))
    header = atomic.read_header(paths[0], config)
    # A file of padded histories has no place for a single event.
    if events.empty or f"{item}{config['LIST_SUFFIX']}" in header:
        return events
    if config["tested_as"] == "FM" and not config["threshold"]:
        # What `update` calls a rating is such a model's label.
        rating = config["LABEL_FIELD"]
    files, filters = {path: read_whole(path, config) for path in paths}, RunFilters(config)
    rows = pd.concat([rows for rows, _ in files.values()], ignore_index=True)
    if time in rows:
        tick = tick_of(config["time_unit"], rows[time].median())
        times = events.time.where(events.tick == tick, events.time * events.tick / tick)
        events = events.assign(time=times, tick=tick)

    own = {user: "user_id", item: "item_id", rating: "rating", time: "time", EVENT: "kind"}
    # A low rating in the files overrules a high one, but a view does not overrule a purchase.
    is_taken = _are_in(rows[filters.passing(rows.drop(columns=rating, errors="ignore"))], own, events)
    refused = [rows]
    if (declined := folder / f"{config['dataset']}{DECLINED}").is_file():
        declined_rows = read_whole(declined, config)[0]
        refused.append(declined_rows)
        # A later word overrules a row that says no, but does not bring back a purchase that was returned.
        returned = pd.MultiIndex.from_frame(_standard(_returns_in(declined_rows, config), own)[PAIR])
        is_final = (events["at"] < declined.stat().st_mtime) | pd.MultiIndex.from_frame(events[PAIR]).isin(
            returned
        )
        is_taken |= events.is_timed & is_final & _are_in(declined_rows, own, events.assign(corrects=False))
    # The files of a later export have a return too, and have applied it.
    is_applied = _are_in(_returns_in(pd.concat(refused), config), own, events.assign(corrects=False))
    events = events[~np.where(events.is_positive, is_taken, is_applied & events.is_timed)]
    new = _learnable(events[events.is_positive], config, rating in header)

    # A rating with no time says what holds now, and a correction what held then.
    for keys, chosen in ((PAIR, ~new.is_timed & new.rating.notna()), ([*PAIR, "time"], new.corrects)):
        if chosen.any() and rating in header:
            outdated = pd.MultiIndex.from_frame(new[chosen][keys])
            for path, (old, types) in files.items():
                is_outdated = pd.MultiIndex.from_frame(_standard(old, own)[keys]).isin(outdated)
                files[path] = old[~is_outdated], types
                write_whole(path, *files[path], config)
    del own[EVENT]
    own |= {config["WEIGHT_FIELD"]: FIELD + WEIGHT, config["BASKET_FIELD"]: FIELD + BASKET}
    own |= {field: "review" for field in ("review", config["text_field"]) if field in header}
    added = pd.DataFrame({field: new.get(own.get(field, FIELD + field)) for field in header}, new.index)
    if len(added):
        append(paths[0], _completed(added, rows[filters.passing(rows)], config), config)
    if rating not in header and len(returns := purchases_in(events)[are_open_returns(events)]):
        _cancel(paths[0], returns, config)
    return events


def _returns_in(rows: pd.DataFrame, config: Config) -> pd.DataFrame:
    return rows[are_returns(as_purchases(rows, config))]


def _cancel(path: Path, returns: pd.DataFrame, config: Config) -> None:
    rows, types = read_whole(path, config)
    facts = as_purchases(rows, config)
    left = amounts_left(facts[~are_returns(facts)], returns)
    np.save(path.with_name(CANCELLED), keys_of(facts.loc[left.index]))
    if config["WEIGHT_FIELD"]:
        rows.loc[left.index, config["WEIGHT_FIELD"]] = left
    write_whole(path, rows.drop(left.index[left == 0]), types, config)


def _standard(rows: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    return rows.filter(names).rename(columns=names).reindex(columns=[*PAIR, "rating", "time", "kind"])


def _are_in(rows: pd.DataFrame, names: dict[str, str], events: pd.DataFrame) -> pd.Series:
    """Whether the rows have each event. For one with no time, they may also have a later row of its pair."""
    both = events[[*PAIR, "rating", "time", "tick", "is_timed", "corrects"]]
    both = both.assign(kind=events.get(FIELD + EVENT, np.nan)).reset_index(names="event")
    rows = _standard(rows, names).sort_values("time", kind="stable")
    both = both.merge(rows, on=PAIR, suffixes=("", "_in_file"))
    given, filed = (both[name].map(plain_kind).astype(object) for name in ("kind", "kind_in_file"))
    both = both[(given == filed) | (given == "") | (filed == "")]
    is_alike = both.rating.isna() | both.rating_in_file.isna() | np.isclose(both.rating, both.rating_in_file)
    is_latest = ~both.event.duplicated(keep="last")
    found = np.where(
        both.is_timed & both.time_in_file.notna(),
        _are_one_time(both.time, both.time_in_file, both.tick) & (is_alike | ~both.corrects),
        (is_alike & is_latest) | (both.time_in_file > both.time),
    )
    return pd.Series(events.index.isin(both.event[found]), events.index)


def _are_one_time(given: pd.Series, filed: pd.Series, tick: pd.Series) -> pd.Series:
    """One of them may lack the fraction of its second, or the time of its day."""
    first, second = given * tick, filed * tick
    is_one_day = (first // DAY == second // DAY) & ((first % DAY == 0) | (second % DAY == 0))
    is_near = (first > EARLIEST) & (((first - second).abs() < 1) | is_one_day)
    # A model of format 3 may have kept a time in 32 bits.
    return is_near | (given == filed) | (given == filed.astype("float32"))


def _learnable(new: pd.DataFrame, config: Config, has_ratings: bool) -> pd.DataFrame:
    model, is_unrated = config.model_class, new.rating.isna()
    learns_ratings = issubclass(model, RatingBase) or (
        config["protocol"] and registry.predicts_ratings(model)
    )
    if not (has_ratings and learns_ratings and is_unrated.any()):
        return new
    getLogger().warning(
        f"{config['model']} learns ratings, so the events that update gave with none only count as seen: "
        f"{is_unrated.sum():,}."
    )
    return new[~is_unrated]


def _completed(added: pd.DataFrame, rows: pd.DataFrame, config: Config) -> pd.DataFrame:
    """A cell that the update lacked must not make the run drop or refuse the row."""
    fields, time = (config["RATING_FIELD"], *RunFilters(config).fields), config["TIME_FIELD"]
    usual = {field: rows[field].mode().max() for field in fields if field in rows}
    usual |= {config["LABEL_FIELD"]: 1.0} | ({time: rows[time].max()} if time in rows else {})
    if (meaning := EventMeaning(config)).kinds and EVENT not in usual and EVENT in rows:
        is_usual = rows[EVENT].map(plain_kind) == meaning.kinds[meaning.usual - 1]
        usual[EVENT] = next(iter(rows[EVENT][is_usual]), "")
    for field in usual.keys() & set(added):
        added[field] = added[field].where(added[field].notna(), usual[field])
    return added
