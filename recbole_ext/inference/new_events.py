"""The part of an update that concerns events, and the users who are new."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.common.settings import has_own_data
from recbole_ext.data.converted import WEIGHT
from recbole_ext.data.datasets.meaning import AMOUNT, KIND
from recbole_ext.data.datasets.rows import take
from recbole_ext.data.datasets.stored import PART, TRAIN, VALID, StoredDataset
from recbole_ext.data.ids import Ids
from recbole_ext.inference.returns import after_returns, returns_among
from recbole_ext.models.rating_model import RatingBase
from recbole_ext.models.serving import Scorer
from recbole_ext.runtime.intake import Intake
from recbole_ext.training.journal import FIELD

from recbole.config import Config
from recbole.data.interaction import Interaction


class NewEvents(NamedTuple):
    """`rows` are those that the model lacked, in order. They take the place of its `replaced` events.

    `given` is the journal's table with a time for each row, and with three more columns: the `item`'s number,
    whether the model can take the row (`is_taken`), and whether it had it already (`is_known`).
    """

    rows: Interaction
    reviews: list[str]
    users: list[str]
    replaced: Tensor
    given: pd.DataFrame
    returns: pd.DataFrame


def new_events(scorer: Scorer, intake: Intake, items: Ids, journal: pd.DataFrame) -> NewEvents:
    """`items` include those that the same update adds. New users are numbered after the known ones."""
    data, given = scorer.dataset, journal.reset_index(drop=True)
    users = scorer.users.look_up(given.user_id)[1].numpy()
    given["item"] = items.look_up(given.item_id)[1].numpy()
    given["is_taken"] = given.is_positive & (given["item"] > 0) & ((users > 0) | scorer.takes_new_users)
    if intake.reads_ratings:
        given["is_taken"] &= given.rating.notna()
    is_new = given.is_taken.to_numpy() & (users == 0)
    numbers, newcomers = pd.factorize(given.user_id[is_new].to_numpy(object))
    users[is_new] = data.user_num + numbers
    if data.has_times:
        given["time"], given["tick"] = _times(given, users, data, intake), intake.clock.tick

    taken = given.assign(user=users, time=intake.times_in_baskets(given, users))[given.is_taken].sort_values(
        "time", kind="stable"
    )
    taken["kind"] = intake.kinds(taken) if KIND in data.events else 0
    is_known, corrects, replaced = _compare(taken, data, intake.reads_ratings)
    given["is_known"] = given.index.isin(taken.index[is_known])
    given["corrects"] = given.index.isin(taken.index[corrects])
    taken = taken[~is_known]
    rows = intake.as_interaction(taken, *(torch.tensor(taken[side].to_numpy()) for side in ("user", "item")))
    rows.interaction.update(intake.row_fields(taken))
    as_newcomer = pd.Index(newcomers, dtype=object).get_indexer(given.user_id)
    users = np.where(as_newcomer >= 0, data.user_num + as_newcomer, users)
    returns = returns_among(given, users, given["item"], data)
    return NewEvents(rows, taken.review.fillna("").tolist(), list(newcomers), replaced, given, returns)


def _times(given: pd.DataFrame, users: np.ndarray, data: StoredDataset, intake: Intake) -> np.ndarray:
    """An event with no time comes after its user's others. Another user's future does not move it."""
    tick = intake.clock.tick
    times = np.where(given.tick == tick, given.time, given.time * given.tick / tick)
    if (is_untimed := np.isnan(times)).any():
        of_events = pd.Series(data.events[data.time_field].double().numpy())
        own = of_events.groupby(data.events[data.uid_field].numpy()).max().reindex(users[is_untimed])
        latest = np.fmax(own.to_numpy(), intake.clock.latest_event())
        times[is_untimed] = latest + intake.steps_apart(given[is_untimed])
    return times


def said_again(rows: pd.DataFrame, data: StoredDataset, is_rated: bool) -> np.ndarray:
    """The rows that another one repeats or overrules. They are in their order, with a column `pair`."""
    keep = data.config["rm_dup_inter"]
    key = ["pair"] if keep or KIND not in data.events else ["pair", "kind"]
    is_last = ~rows.duplicated(key, keep="last").to_numpy()
    if keep:
        return rows.duplicated("pair").to_numpy() if keep == "first" else ~is_last
    # With no time, a row says what holds now.
    if AMOUNT in data.events and FIELD + WEIGHT in rows:
        key.append(FIELD + WEIGHT)
    is_copy = rows.duplicated([*key, "time", "rating"] if is_rated else [*key, "time"]).to_numpy()
    return np.where(rows.is_timed.to_numpy() & data.has_times, is_copy, ~is_last)


def _compare(new: pd.DataFrame, data: StoredDataset, is_rated: bool) -> tuple[np.ndarray, np.ndarray, Tensor]:
    """Which of the `new` rows add nothing, which correct a rating, and which of the model's events go."""
    fields = {"time": data.time_field} if data.has_times else {}
    fields |= {"rating": data.rating_field} if is_rated else {}
    new = new.assign(pair=new.user * 2**32 + new["item"]).astype({"rating": "float32"})
    pairs = (data.events[data.uid_field] * 2**32 + data.events[data.iid_field]).numpy()
    if KIND in data.events and not data.config["rm_dup_inter"]:
        # A purchase neither repeats nor replaces a view, so each kind makes a pair of its own.
        of_both = np.append(pairs, new["pair"]), np.append(data.events[KIND].long(), new["kind"].astype(int))
        numbers = pd.factorize(of_both[0])[0] * (1 + of_both[1].max()) + of_both[1]
        pairs, new["pair"] = np.split(numbers, [len(pairs)])
    places = np.flatnonzero(pd.Index(pairs).isin(new.pair))
    old = pd.DataFrame({name: data.events[field].numpy()[places] for name, field in fields.items()}, places)
    old = old.assign(pair=pairs[places], is_trained=data.events[PART].numpy()[places] == TRAIN)

    same, is_timed = ["pair", *fields], new.is_timed.to_numpy() & data.has_times
    is_old = _are_among(new, old, same)
    if data.has_times and has_rounded_times(data.config):
        is_old |= _are_among(new.astype({"time": "float32"}), old, same)
    latest = old.sort_values(["time"][: data.has_times], kind="stable").drop_duplicates("pair", keep="last")
    holds = _are_among(new, latest, ["pair", "rating"] if is_rated else ["pair"])
    is_known = np.where(is_timed, is_old, holds) | said_again(new, data, is_rated)
    if (keep := data.config["rm_dup_inter"]) == "first":
        is_known |= new.pair.isin(old.pair).to_numpy()
    elif keep == "last" and data.has_times:
        is_known |= (new.time < new.pair.map(latest.set_index("pair").time)).to_numpy()

    corrects = is_timed & ~is_old & (_are_among(new, old, ["pair", "time"]) if data.has_times else False)
    # The weights have learnt from a training row, so that stays.
    is_replaced = ~old.is_trained & old.pair.isin(new.pair[~is_known & (~is_timed | (keep == "last"))])
    replaced = torch.zeros(len(pairs), dtype=torch.bool)
    replaced[places[is_replaced.to_numpy()]] = True
    return is_known, corrects, replaced


def _are_among(rows: pd.DataFrame, others: pd.DataFrame, columns: list[str]) -> np.ndarray:
    return pd.MultiIndex.from_frame(rows[columns]).isin(pd.MultiIndex.from_frame(others[columns]))


def has_rounded_times(config: Config) -> bool:
    """RecBole's own data set keeps them in 32 bits."""
    return not has_own_data(config)


def joined_events(scorer: Scorer, new_ones: NewEvents | None) -> Interaction:
    """All events by user and time. None of them counts as a test row any more."""
    data = scorer.dataset
    columns = dict(data.events.interaction)
    if new_ones:
        for field, old in take(data.events, ~new_ones.replaced).interaction.items():
            blank = old.new_full((len(new_ones.rows), *old.shape[1:]), VALID if field == PART else 0)
            old = old.double() if field == data.time_field else old
            columns[field] = torch.cat([old, new_ones.rows.interaction.get(field, blank).to(old)])
    columns[PART] = columns[PART].clamp(max=VALID)
    keys = [columns[data.time_field].numpy()] if data.has_times else []
    if has_rounded_times(data.config):
        # Or a new event could come before an earlier one that was rounded up.
        keys = [times.astype("float32") for times in keys]
    if isinstance(scorer.model, RatingBase):
        # These models find their training rows at the start of a history, in the order that they had.
        is_later = (columns[PART] != TRAIN).numpy()
        keys = [*(times * is_later for times in keys), is_later]
    events = take(
        Interaction(columns), torch.from_numpy(np.lexsort((*keys, columns[data.uid_field].numpy())))
    )
    return after_returns(events, new_ones.returns, data) if new_ones and len(new_ones.returns) else events
