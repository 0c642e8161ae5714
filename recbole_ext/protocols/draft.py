"""A run's settings while a protocol fits them to itself, and the rules that the protocols share."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt, field_validator

from recbole_ext.common.errors import DataError, SettingError, suggest
from recbole_ext.common.settings import Settings
from recbole_ext.data.datasets.rows import is_sequential
from recbole_ext.data.files import atomic, listed
from recbole_ext.data.loaders.sampling import is_sampled, modes_in, sampling_in
from recbole_ext.models.rating_model import RatingBase
from recbole_ext.models.window_model import WindowSettings
from recbole_ext.protocols.metrics import is_of_rankings, metrics_of

_ONE_NEGATIVE = {"distribution": "uniform", "sample_num": 1, "dynamic": False}


class _Training(Settings):
    epochs: PositiveInt
    learning_rate: PositiveFloat
    learner: Literal["adam", "adamw", "sgd", "adagrad", "rmsprop"]
    time_unit: Literal["auto", "d", "s", "ms", "us", "ns"]

    @field_validator("learner", mode="before")
    @classmethod
    def _any_case(cls, name: object) -> str:
        return str(name).lower()


class _Order(Settings):
    order: Literal["RO", "TO"]
    group_by: Literal["user", "none", "None"] | None


@dataclass
class Draft:
    """`settings` are all layers merged, `user` what the user gave, and `defaults` the rest."""

    model: type
    dataset: str
    settings: dict[str, Any]
    user: dict[str, Any]
    defaults: dict[str, Any]
    warnings: list[str]

    @property
    def context(self) -> str:
        protocol = self.settings.get("protocol")
        return f"under the protocol {protocol!r}" if protocol else f"by {self.model.__name__}"

    def switch_off(self, *keys: str) -> None:
        """Drop settings that would change the rows or their values, and check those of the training."""
        _Training.read(self.settings)
        if "threshold" in keys and self.user.get("threshold"):
            raise SettingError(
                f"threshold makes labels, which are not scored {self.context}. Leave it out, or use "
                "--protocol=none to score clicks. To rank only liked items, set relevant_rating."
            )
        self.warnings += [f"{key} is ignored {self.context}." for key in keys if self.user.get(key)]
        self.settings.update(dict.fromkeys(keys))

    def require_ratings(self) -> None:
        if not self.settings["RATING_FIELD"]:
            raise SettingError("RATING_FIELD is empty, but this run needs ratings. Name their field.")

    def require_times(self) -> None:
        if not self.settings["TIME_FIELD"]:
            raise SettingError(
                "TIME_FIELD is empty, but histories are ordered by time. Name the field of the times."
            )

    def fit_batches(self) -> list[str]:
        """Check the batches of a model that ranks, and return the keys that it cannot use."""
        if self.settings.get("all_positions"):
            self.settings.update(WindowSettings.read(self.settings))
        elif not issubclass(self.model, RatingBase):
            if self.settings["train_batch_size"] == "auto":
                name = self.model.__name__
                raise SettingError(f"train_batch_size cannot be 'auto' for {name} here. Give a number.")
            return []
        # The losses draw their own negatives, and their batches have no single target to transform.
        return ["train_neg_sample_args", "transform"]

    def note_own_negatives(self) -> None:
        """The setting stays, because RecBole's sampled evaluation takes its `alpha`."""
        asked = self.user.get("train_neg_sample_args")
        if isinstance(asked, dict) and asked.get("distribution", True):
            is_usual = all(asked.get(key, value) == value for key, value in _ONE_NEGATIVE.items())
            if not (
                is_usual and self.settings.get("loss_type") in ("BPR", "BCE") and is_sequential(self.settings)
            ):
                self.warnings.append(
                    f"{self.model.__name__} trains with its own loss, which takes no negatives from "
                    "train_neg_sample_args. The test is the same."
                )

    def load_ids(self) -> None:
        settings, columns = self.settings, self.settings["load_col"]
        if columns is None or columns.get("inter") == "*":
            return
        fields = columns.get("inter") or []
        if "inter" not in (self.user.get("load_col") or {}):
            # RecBole's default names these two, whatever the fields are called.
            fields = [field for field in fields if field not in ("user_id", "item_id")]
        ids = settings["USER_ID_FIELD"], settings["ITEM_ID_FIELD"]
        settings["load_col"] = columns | {"inter": list(dict.fromkeys([*ids, *fields]))}

    def load(self, field: str, needer: str) -> None:
        """Add a field of the interactions to `load_col`, unless the user's own list leaves it out."""
        listed.require(self.settings, "inter", field, needer)
        columns = self.settings["load_col"]
        if columns is not None and columns.get("inter") != "*" and field not in (columns.get("inter") or ()):
            self.settings["load_col"] = columns | {"inter": [*(columns.get("inter") or ()), field]}

    def files_have(self, field: str) -> bool:
        """A file that cannot be read is reported when the data are loaded."""
        settings: Any = defaultdict(lambda: None, self.settings, dataset=self.dataset)
        settings["data_path"] = atomic.folder_of(self.dataset, settings["data_path"])
        with suppress(OSError, DataError):
            return field in atomic.read_header(atomic.interaction_files(settings)[0], settings)
        return True

    def refuse_as_features(self, *fields: str) -> None:
        for field in set(fields) & set(self.settings["numerical_features"] or []):
            raise SettingError(f"{field!r} is kept exact {self.context}. Take it out of numerical_features.")

    def reserve_fields(self, *fields: str) -> None:
        settings = self.settings
        self.refuse_as_features(*fields)
        needed = set(fields) if is_sequential(settings) else {settings["RATING_FIELD"]} & set(fields)
        for key in ("unused_col", "unload_col"):
            for field in needed & set((settings[key] or {}).get("inter") or []):
                raise SettingError(f"{field!r} is needed {self.context}. Take it out of {key}.")

    def check_split(self) -> None:
        eval_args, standard = self.settings["eval_args"], self.defaults["eval_args"]
        for key in eval_args.keys() - standard.keys():
            raise SettingError(f"eval_args has no key {key!r}. {suggest(key, standard)}")
        _Order.read(eval_args, dict.fromkeys(eval_args, "eval_args"))
        if standard["order"] == "TO" != eval_args["order"]:
            raise SettingError(
                f"The protocol {self.settings['protocol']!r} splits by time, but eval_args has order: RO. "
                "Leave out eval_args, or use a protocol that splits at random."
            )
        if not _can_train_and_test(eval_args["split"]):
            raise SettingError(
                f"split is {eval_args['split']!r} in eval_args, but must name one method and leave rows "
                "for training and for testing, like {'RS': [0.8, 0.1, 0.1]} or {'LS': 'valid_and_test'}."
            )
        if (
            self.user.get("repeatable")
            and not is_sequential(self.settings)
            and "exclude_seen" not in self.user
        ):
            self.warnings.append(
                f"repeatable does not keep a user's own items among the candidates {self.context}. "
                "exclude_seen=False does."
            )
        eval_args["mode"] = self._mode(standard["mode"])
        if any(
            str(eval_args[key]).lower() != str(standard[key]).lower() for key in standard.keys() - {"mode"}
        ):
            self.warnings.append(
                f"eval_args changes the split of the protocol {self.settings['protocol']!r}. "
                "Compare these results only with others that have the same split fingerprint."
            )

    def _mode(self, usual: str) -> Any:
        """A sampled mode stays. For any other, RecBole is shown the one that suits the protocol's metrics."""
        asked, modes = self.settings["eval_args"]["mode"], modes_in(self.settings["eval_args"])
        for mode in modes:
            if mode not in (usual, "full") and not sampling_in(mode).negatives:
                raise SettingError(
                    f"The mode of eval_args is {mode!r}, but must be full, or uniN or popN such as uni100, "
                    f"{self.context}."
                )
        if not any(map(is_of_rankings, metrics_of(self.settings))) and set(modes) - {usual}:
            problem = "The mode of eval_args chooses the candidates of a ranking, but this run ranks nothing."
            if is_sampled(self.settings["eval_args"]):
                raise SettingError(f"{problem} Leave out the mode, or add a metric such as NDCG.")
            self.warnings.append(f"{problem} To rank, name a metric such as NDCG.")
        if isinstance(asked, dict):
            return {phase: mode if sampling_in(mode).negatives else usual for phase, mode in asked.items()}
        return asked if sampling_in(asked).negatives else usual


def _can_train_and_test(split: object) -> bool:
    match split:
        case {"RS": [int() | float() as train, int() | float() as valid, int() | float() as test], **rest}:
            return not rest and train > 0 and valid >= 0 and test > 0
        case {"LS": "valid_and_test" | "test_only", **rest}:
            return not rest
    return False
