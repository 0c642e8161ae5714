"""The protocol that cuts all users' rows at the same two moments."""

import math
from contextlib import suppress
from datetime import UTC, datetime

import pandas as pd
from torch import Tensor

from recbole_ext.common.errors import DataError, SettingError
from recbole_ext.common.settings import EACH_EVENT, MANY_REPEATS, PERIOD
from recbole_ext.common.time_units import EARLIEST
from recbole_ext.data.datasets.meaning import EventMeaning
from recbole_ext.data.datasets.rating import RatingDataset
from recbole_ext.data.datasets.rows import take
from recbole_ext.data.files.listed import may_read
from recbole_ext.models import registry
from recbole_ext.models.rating_model import RatingBase
from recbole_ext.protocols import metrics
from recbole_ext.protocols.draft import Draft
from recbole_ext.protocols.held_out import HeldOut

_CUTS = ("valid_from", "test_from")


class ByDate(HeldOut):
    name = "by-date"
    baselines = ("Bias", "Pop", "RecentPop", "BuyAgain")
    needs_ratings = False
    cuts_by_date = by_time = has_own_split = ranks_only_known_users = meets_new_items = prefers_ndcg = True

    def fits_ratings(self, model: type) -> bool:
        """NeuMF could do either, and is meant to rank."""
        return issubclass(model, RatingBase) or (
            registry.predicts_ratings(model) and not registry.ranks_items(model)
        )

    def adapt(self, draft: Draft) -> None:
        settings = draft.settings
        if settings["benchmark_filename"]:
            raise SettingError(
                f"{self.name} makes its own split. For files that are split, use rating-temporal."
            )
        draft.require_times()
        has_ratings = draft.files_have(settings["RATING_FIELD"])
        if "metrics" not in draft.user and not (
            has_ratings and may_read(settings, "inter", settings["RATING_FIELD"])
        ):
            settings["metrics"] = list(filter(metrics.is_of_rankings, metrics.metrics_of(settings)))
        for key in _CUTS:
            if settings[key] is not None:
                # YAML gives dates, which JSON cannot keep.
                settings[key] = str(settings[key]).strip("'\"")
                _moment(key, settings[key])
        super().adapt(draft)
        self._adapt_targets(draft)
        eval_args = settings["eval_args"]
        if "RS" not in eval_args["split"] or eval_args["group_by"] == "user":
            raise SettingError(
                f"{self.name} cuts all users at one time, so eval_args can change only the shares, as in "
                "{'split': {'RS': [0.8, 0.1, 0.1]}}. Leave out the rest."
            )

    def _adapt_targets(self, draft: Draft) -> None:
        settings = draft.settings
        settings["targets"] = settings["targets"] or PERIOD
        if settings["targets"] != PERIOD and not any(
            map(metrics.is_of_rankings, metrics.metrics_of(settings))
        ):
            raise SettingError(
                "targets says what a list should find, but this run ranks nothing. Add NDCG to metrics."
            )
        if settings["targets"] == EACH_EVENT:
            settings["MAX_ITEM_LIST_LENGTH"] = settings.get("MAX_ITEM_LIST_LENGTH") or 1
        if settings.get("exclude_seen") is None and (
            settings["targets"] == EACH_EVENT or settings.get("target_events")
        ):
            # A purchase mostly follows a view of the same item.
            settings["exclude_seen"] = "auto"

    def cuts(self, dataset: RatingDataset) -> tuple[float, float, float]:
        """When the validation begins, when the test begins, and when it ends."""
        times, (first, second) = dataset.inter_feat[dataset.time_field], given_cuts(dataset)
        train, valid, test = dataset.config["eval_args"]["split"]["RS"]
        if first is None:
            earlier = times if second is None else times[times < second]
            share = train / (train + valid + test * (second is None))
            first = time_after(earlier, share, math.inf if second is None else second)
        if second is None:
            second = time_after(times[times >= first], valid / (valid + test), math.inf)
        if first > second:
            raise SettingError("valid_from is later than test_from. Swap them.")
        self.judge_repeats(dataset, first)
        return first, second, math.inf

    def judge_repeats(self, dataset: RatingDataset, end: float) -> None:
        """Settle `exclude_seen: auto` by the rows before `end`."""
        config, times = dataset.config, dataset.inter_feat[dataset.time_field]
        if config["exclude_seen"] != "auto":
            return
        rows = take(dataset.inter_feat, times < end)
        pairs = (rows[dataset.uid_field] * dataset.item_num + rows[dataset.iid_field]).numpy()
        when = pd.Series(rows[dataset.time_field].numpy())
        is_repeat = (when > when.groupby(pairs).transform("min")).to_numpy()
        of_targets = is_repeat[EventMeaning(config).target_weights(rows).numpy() > 0]
        share = of_targets.sum() / max(len(of_targets), 1)
        config["exclude_seen"] = bool(share < MANY_REPEATS)
        dataset.logger.info(
            f"{share:.0%} of the training rows are repeats, so exclude_seen is {share < MANY_REPEATS}."
        )

    def masks(self, dataset: RatingDataset) -> list[Tensor]:
        """Rows with the same time are never parted."""
        times, tick = dataset.inter_feat[dataset.time_field], dataset.tick_in_seconds()
        _refuse_steps_by_user(dataset, times * tick)
        first, second, end = self.cuts(dataset)
        masks = [times < first, (first <= times) & (times < second), (second <= times) & (times < end)]
        cuts = f"Validation starts at {shown(first, tick)}, and the test at {shown(second, tick)}."
        if not masks[0].any() or not masks[2].any():
            span = " to ".join(shown(time.item(), tick) for time in times.aminmax())
            raise DataError(
                f"{dataset.dataset_name} has no {'test' if masks[0].any() else 'training'} rows. {cuts} "
                f"The rows run from {span}. Set valid_from and test_from within that."
            )
        dataset.logger.info(cuts)
        return masks

    def check_parts(self, train: RatingDataset, valid: RatingDataset, test: RatingDataset) -> None:
        if train.config["targets"] == EACH_EVENT or not any(
            map(metrics.is_of_rankings, train.config["metrics"])
        ):
            return
        counts = []
        for name, part in (("validation", valid), ("test", test)):
            users, unknown = len(part.inter_feat[part.uid_field].unique()), len(part.users_with_no_history())
            if users and unknown == users:
                raise DataError(
                    f"No {name} user of {train.dataset_name} has an earlier row, so nobody can be ranked. "
                    "For anonymous visits, give --targets=each-event. Otherwise move valid_from and "
                    "test_from, or use --protocol=rating-temporal."
                )
            counts += [f"{unknown:,} of {users:,} {name} users"] if unknown else []
        if counts:
            train.logger.warning(f"Left out of the ranking, for lack of a history: {' and '.join(counts)}.")


def _refuse_steps_by_user(dataset: RatingDataset, seconds: Tensor) -> None:
    """`convert lists` numbers one user's events after another's."""
    if seconds.max() >= EARLIEST:
        return
    users = dataset.inter_feat[dataset.uid_field][seconds.argsort(stable=True)]
    if 1 < len(users.unique_consecutive()) == len(users.unique()) < len(users):
        raise DataError(
            f"The times of {dataset.dataset_name} are steps that run through one user after another, so a "
            "cut by date would hold out whole users. Use --protocol=next-item."
        )


def _moment(key: str, text: str) -> float | datetime:
    with suppress(ValueError):
        if math.isfinite(float(text)):
            return float(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise SettingError(
            f"{key} is {text!r}, but must be a date such as 2014-01-31 or 2014-01-31T18:00+01:00, or a "
            "number like the data's times."
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def given_cuts(dataset: RatingDataset) -> list[float | None]:
    return [_in_ticks(key, dataset.config[key], dataset.tick_in_seconds()) for key in _CUTS]


def _in_ticks(key: str, text: str | None, tick: float) -> float | None:
    moment = None if text is None else _moment(key, text)
    if not isinstance(moment, datetime):
        return moment
    # A thousandth is not exact in binary, and a row at midnight must not slip to the day before.
    return moment.timestamp() * round(1 / tick) if tick < 1 else moment.timestamp() / tick


def time_after(times: Tensor, share: float, otherwise: float) -> float:
    """The time of the first row after that share of them."""
    passed = int(share * len(times) + 1e-6)
    return times.kthvalue(passed + 1).values.item() if passed < len(times) else otherwise


def shown(time: float, tick: float) -> str:
    with suppress(OverflowError, ValueError, OSError):
        return f"{time:.15g} ({datetime.fromtimestamp(time * tick, UTC):%Y-%m-%d %H:%M:%S} UTC)"
    return f"{time:.15g}"
