"""RecBole's data set, less the rows that a protocol must not train on or score."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_ext.common.errors import DataError
from recbole_ext.common.settings import excludes_seen
from recbole_ext.data import converted
from recbole_ext.data.datasets.meaning import AMOUNT, KIND
from recbole_ext.data.datasets.outcomes import quantities, read_fields, refuse_unrated_codes, refusing_fields
from recbole_ext.data.datasets.rules import Rules
from recbole_ext.data.datasets.with_events import EventsDataset
from recbole_ext.data.files import atomic
from recbole_ext.data.sources.returns import COLUMNS, amounts_left, are_returns, settled_keys

# From this format on, `convert` has dealt with the rows that say no, as its options asked.
_FIRST_CLEAN_FORMAT = 2
# The times of a run that does not load them, until the copies are found.
_UNLOADED_TIME = "unloaded:time"
_VALIDATION, _TEST = 1, 2


class CleanedDataset(EventsDataset):
    """Which rows are left out depends on the files and the task's settings, and never on the model."""

    protocol: Rules
    inter_feat: Any
    file_size_list: list[int]
    # Whether the cleaning found a user and an item that share several rows.
    has_repeats = False
    # The keys of the returns that the cleaning applied, and of their purchases.
    settled = np.zeros(0, np.int64)

    @property
    def rating_field(self) -> str:
        return str(self.config["RATING_FIELD"])

    @property
    def reads_ratings(self) -> bool:
        return self.protocol.reads_ratings(self.config) or hasattr(self.config.model_class, "predict_ratings")

    @property
    def is_split_by_time(self) -> bool:
        return bool(self.config["eval_args"]["order"] == "TO")

    @property
    def cleans_rows(self) -> bool:
        """The configs that earlier releases stored lack the setting, and so keep their rows."""
        return bool(self.config["protocol"] and self.config["clean_rows"])

    @property
    def scores_ratings(self) -> bool:
        """Whether the protocol would score these rows' ratings for some model."""
        return (
            self.protocol.loads_ratings
            and not self.protocol.only_ranks
            and self.rating_field in self.inter_feat
        )

    @property
    def scores_repeats(self) -> bool:
        """Whether a user's return to an item is a target of its own. At random, it gives a rating away."""
        return self.is_split_by_time or not (excludes_seen(self.config) or self.scores_ratings)

    @property
    def _was_checked_by_convert(self) -> bool:
        # The config has only the target domain's format.
        settings = converted.read_settings(Path(self.dataset_path))
        return bool(settings.get(converted.FORMAT_KEY, 0) >= _FIRST_CLEAN_FORMAT)

    def _load_inter_feat(self, token: str, dataset_path: str) -> None:
        super()._load_inter_feat(token, dataset_path)
        if not atomic.is_read_by_recbole(self):
            return
        if self.reads_events:
            self._read_event_fields()
        if self.cleans_rows:
            if self.time_field and self.time_field not in self.inter_feat and self._shares_its_pair().any():
                self.inter_feat[_UNLOADED_TIME] = read_fields(self.config, [self.time_field])[self.time_field]
            if not self._was_checked_by_convert:
                self._leave_out_refusals()
        if self.reads_events:
            self._take_back_named_rows()
            self._number_kinds()
            self._sort_baskets()

    def _leave_out_refusals(self) -> None:
        ratings = self.inter_feat[self.rating_field] if self.scores_ratings else None
        fields = refusing_fields(self.config, ratings)
        if KIND in self.inter_feat:
            fields = fields[~self.inter_feat[KIND][fields.index].isin(self.named_kinds)]
        if fields.empty:
            return
        if self.reads_events and ratings is None:
            fields = pd.concat([fields, pd.Series("a later return", self._cancelled_by(fields.index))])
        counts = ", ".join(f"{count:,} by {field}" for field, count in fields.value_counts().items())
        if len(fields) == len(self.inter_feat):
            raise DataError(
                f"Every row of {self.dataset_name} says no ({counts}), so there is nothing to learn from. "
                "If such a field means something else, rename it or set clean_rows=False."
            )
        self._leave_out(fields.index, f"say no, such as returns or impressions with no click ({counts})")

    def _cancelled_by(self, refusals: pd.Index) -> pd.Index:
        """The purchases that are returned whole. The others' amounts are lowered."""
        rows = self.inter_feat
        times = rows.get(_UNLOADED_TIME, rows.get(self.time_field, np.nan))
        amounts = rows[AMOUNT] if AMOUNT in rows else quantities(self.config)
        columns = rows[self.uid_field], rows[self.iid_field], times, amounts, rows.get(KIND, "")
        facts = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
        refused = facts.loc[refusals]
        left = amounts_left(facts.drop(refusals), refused[are_returns(refused)])
        if self.config["BASKET_FIELD"] and self.time_field in rows:
            # `update` is given the times that the file has.
            facts["time"] = read_fields(self.config, [self.time_field])[self.time_field]
        self.settled = settled_keys(facts, facts.index.isin(refusals) & are_returns(facts))
        if AMOUNT in rows:
            rows.loc[left.index, AMOUNT] = left
        return left.index[left == 0]

    def _data_processing(self) -> None:
        if self.benchmark_filename_list is not None:
            # RecBole runs no filter on these.
            self._clean_filtered_rows()
        super()._data_processing()

    def _filter_by_inter_num(self) -> None:
        # After the filters of values, or a view could take the place of the purchase that a filter wants.
        self._clean_filtered_rows()
        # RecBole counts every id in Python, even for its default intervals, which keep all.
        if any(self.config[f"{side}_inter_num_interval"] != "[0,inf)" for side in ("user", "item")):
            super()._filter_by_inter_num()

    def _clean_filtered_rows(self) -> None:
        if not self.cleans_rows:
            return
        self._leave_out_copies()
        if self.reads_ratings and self.rating_field in self.inter_feat and not self._was_checked_by_convert:
            ratings = self.inter_feat[self.rating_field]
            # A file with one value for all its rows hides its ratings on purpose.
            refuse_unrated_codes(self, ratings[ratings.groupby(self._files()).transform("nunique") > 1])

    def _leave_out_copies(self) -> None:
        rows, shared = self.inter_feat, self._shares_its_pair()
        times = rows.pop(_UNLOADED_TIME) if _UNLOADED_TIME in rows else rows.get(self.time_field, np.nan)
        self.has_repeats = bool(shared.any())
        if not self.has_repeats:
            return
        # Under the other protocols, only some models load the ratings.
        ratings = rows.get(self.rating_field, 0) if self.protocol.loads_ratings else 0
        others = [KIND, AMOUNT] if self.scores_repeats else [KIND] * bool(self.named_kinds)
        if others := [field for field in others if field in rows]:
            # A like is no copy of a view in the same second.
            ratings = rows[others].assign(rating=ratings).groupby([*others, "rating"], dropna=False).ngroup()
        facts = pd.DataFrame(
            {"user": rows[self.uid_field], "item": rows[self.iid_field], "rating": ratings, "time": times}
        ).assign(part=self._files())[shared]
        copies = _find_copies(facts, self.scores_repeats, self.is_split_by_time)
        if len(copies):
            why = "are copies of another row"
            if len(copies) > len(_find_copies(facts, True, self.is_split_by_time)):
                remedy = "split by time" if self.scores_ratings else "split by time or set exclude_seen=False"
                why += f", or repeat one at another time. To keep such repeats, {remedy}"
            self._leave_out(copies, why)

    def _shares_its_pair(self) -> np.ndarray:
        return self.inter_feat.duplicated([self.uid_field, self.iid_field], keep=False).to_numpy()

    def _files(self) -> np.ndarray:
        """The number of each row's file."""
        sizes = [len(self.inter_feat)] if self.benchmark_filename_list is None else self.file_size_list
        return np.repeat(np.arange(len(sizes)), sizes)

    def _leave_out(self, labels: pd.Index, why: str) -> None:
        kept = ~self.inter_feat.index.isin(labels)
        if self.benchmark_filename_list is not None:
            sizes = np.bincount(self._files()[kept], minlength=len(self.file_size_list))
            self.file_size_list = sizes.tolist()
        self.inter_feat = self.inter_feat[kept].reset_index(drop=True)
        self.logger.warning(f"Left out {len(labels):,} of the rows of {self.dataset_name}, which {why}.")


def _find_copies(rows: pd.DataFrame, times_differ: bool, by_time: bool) -> pd.Index:
    """The labels of the rows to leave out. `rows` has the columns user, item, rating, time and part.

    With `times_differ`, a row at another time is another event. Of equal rows, the one that stays is in the
    earliest part, and is the latest there.
    """
    is_rated_again = rows.groupby(["part", "user", "item"])["rating"].transform("nunique") > 1
    place = np.arange(len(rows))
    # Copies at the end of a file must not move a row, but of the ratings 5, 1 and 5 the last must stay last.
    rows = rows.assign(place=np.where(is_rated_again, -place, place))
    rows = rows.sort_values(["part", "time", "place"], ascending=[True, False, True])
    key = ["user", "item", "rating", "time"] if times_differ else ["user", "item", "rating"]
    if by_time or not (rows["part"] == _VALIDATION).any():
        return rows.index[rows.duplicated(key)]
    # Here validation rows are no history, and some published splits validate on their test file.
    without_test, without_validation = (rows[rows["part"] != part] for part in (_TEST, _VALIDATION))
    return without_test.index[without_test.duplicated(key)].union(
        without_validation.index[without_validation.duplicated(key)]
    )
