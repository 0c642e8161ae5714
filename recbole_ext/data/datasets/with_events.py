"""Reads the kinds, amounts and baskets of a run's events, whatever `load_col` loads for the model."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_ext.common.errors import DataError, SettingError, suggest
from recbole_ext.common.time_units import tick_of
from recbole_ext.data.converted import DECLINED, EVENT
from recbole_ext.data.datasets.baskets import basket_times, in_standard_order
from recbole_ext.data.datasets.meaning import AMOUNT, KIND, EventMeaning
from recbole_ext.data.datasets.outcomes import read_fields
from recbole_ext.data.files import atomic
from recbole_ext.data.files.atomic_rows import read_named
from recbole_ext.data.kinds import plain_kind
from recbole_ext.data.sources.declined import says_no

from recbole.data.dataset import Dataset
from recbole.utils import FeatureSource, FeatureType

_MOST_KINDS, _SHOWN = 1000, 12


class EventsDataset(Dataset):
    """Runs that were stored with no setting `event_weights` read none of these."""

    inter_feat: Any

    @property
    def reads_events(self) -> bool:
        is_source = getattr(self.config, "is_source", False)
        return bool(self.config["protocol"] and "event_weights" in self.config and not is_source)

    @property
    def named_kinds(self) -> set[str]:
        weights = self.config["event_weights"]
        return {*(weights if isinstance(weights, dict) else ()), *(self.config["target_events"] or ())}

    def _read_event_fields(self) -> None:
        """Until `_number_kinds`, the column KIND has the kinds' names."""
        config, rows = self.config, self.inter_feat
        header = atomic.read_header(path := atomic.interaction_files(config)[0], config)
        fields = {KIND: EVENT if header.get(EVENT) == "token" else None}
        for name, key in ((AMOUNT, "WEIGHT_FIELD"), ("basket", "BASKET_FIELD")):
            fields[name] = field = config[key]
            if field and field not in header:
                raise DataError(f"{path} has no field {field!r}, which {key} names. {suggest(field, header)}")
        if self.named_kinds and not fields[KIND]:
            raise DataError(
                f"event_weights and target_events need the field {EVENT}:token, but {path} has only "
                f"{', '.join(header)}. Add it, or convert the table with --event_column."
            )
        if not (wanted := {name: field for name, field in fields.items() if field}):
            return
        cells = read_fields(config, list(dict.fromkeys(wanted.values())))
        if fields[KIND]:
            rows[KIND] = _plain(cells[EVENT])
        if fields[AMOUNT]:
            rows[AMOUNT] = _amounts(cells[fields[AMOUNT]], path)
        if fields["basket"] and self.time_field in rows:
            times = rows[self.time_field]
            tick = tick_of(config["time_unit"], times.abs().median())
            rows[self.time_field] = basket_times(rows[self.uid_field], cells[fields["basket"]], times, tick)

    def _take_back_named_rows(self) -> None:
        """`convert` has set aside kinds such as `dislike`, to which the run may give a weight."""
        wanted, path = (
            set(filter(says_no, self.named_kinds)),
            Path(self.dataset_path, self.dataset_name + DECLINED),
        )
        if wanted and path.is_file():
            rows = read_named(path, self.config, atomic.read_header(path, self.config))
            rows[KIND], rows[AMOUNT] = _plain(rows[EVENT]), 1.0
            rows = rows[rows[KIND].isin(wanted)].reindex(columns=self.inter_feat.columns)
            rows = rows.dropna(subset=[self.time_field] if self.time_field in rows else [])
            self.inter_feat = pd.concat([self.inter_feat, rows], ignore_index=True)

    def _number_kinds(self) -> None:
        config, rows = self.config, self.inter_feat
        if KIND in rows:
            counts = rows[KIND].value_counts().sort_index().sort_values(ascending=False, kind="stable")
            self._check_kinds(counts.index.tolist())
            is_read = config["event_weights"] is not None or config["target_events"]
            config["event_kinds"] = counts.index.tolist()[:_MOST_KINDS] if is_read else []
            rows[KIND] = EventMeaning(config).numbers(rows[KIND])
            if not is_read or (len(counts) == 1 and not self.named_kinds):
                del rows[KIND]
        if AMOUNT in rows:
            rows[AMOUNT] = rows[AMOUNT].where(rows[AMOUNT] > 0, 1.0 if self.config["clean_rows"] else 0.0)
        for field in {KIND, AMOUNT} & set(rows):
            self.set_field_property(field, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)

    def _check_kinds(self, kinds: list[str]) -> None:
        found = ", ".join(map(repr, kinds[:_SHOWN])) + ", ..." * (len(kinds) > _SHOWN)
        for key in ("event_weights", "target_events"):
            named = self.config[key] if isinstance(self.config[key], dict | list) else ()
            for kind in (kind for kind in named if kind not in kinds):
                raise SettingError(
                    f"{key} names {kind!r}, but the field {EVENT} of {self.dataset_name} has only {found}. "
                    "Use those."
                )
        weights, targets = self.config["event_weights"], self.config["target_events"] or kinds
        if isinstance(weights, dict) and all(weights.get(kind, 1) <= 0 for kind in targets):
            raise SettingError("event_weights leaves no kind for a list to find. Give one a weight above 0.")

    def _sort_baskets(self) -> None:
        """Then nothing depends on the order of a basket's lines: no id's number, no tie and no draw."""
        config, rows = self.config, self.inter_feat
        is_by_date = self.protocol.cuts_by_date and getattr(
            config.model_class, "ignores_order_in_baskets", False
        )
        if (
            (config["BASKET_FIELD"] or is_by_date)
            and self.time_field in rows
            and not config["benchmark_filename"]
        ):
            line = [
                field for field in (self.iid_field, KIND, AMOUNT, config["RATING_FIELD"]) if field in rows
            ]
            self.inter_feat = in_standard_order(rows, [self.uid_field, self.time_field], line)


def _plain(kinds: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(kinds, use_na_sentinel=False)
    return np.array([plain_kind(kind) for kind in distinct], object)[codes]


def _amounts(cells: pd.Series, path: Path) -> pd.Series:
    amounts = pd.to_numeric(cells, errors="coerce").astype(float)
    if len(bad := cells[~np.isfinite(amounts) & cells.notna()].unique()):
        found = ", ".join(repr(str(each)[:40]) for each in bad[:_SHOWN])
        raise DataError(
            f"WEIGHT_FIELD names {cells.name!r} of {path}, which must hold numbers, but has {found}. "
            "Correct those, or name another field."
        )
    return amounts
