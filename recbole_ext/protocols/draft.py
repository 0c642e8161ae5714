"""A run's settings while a protocol fits them to itself, and the rules that the protocols share."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt, field_validator

from recbole_ext.common.errors import SettingError, suggest
from recbole_ext.common.settings import Settings
from recbole_ext.data.datasets.rows import is_sequential
from recbole_ext.models.rating_model import RatingBase
from recbole_ext.models.window_model import WindowSettings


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
        return f"under the protocol {protocol!r}" if protocol else "when training on all positions"

    def switch_off(self, *keys: str) -> None:
        """Drop settings that would change the rows or their values, and check those of the training."""
        _Training.read(self.settings)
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

    def reserve_fields(self, *fields: str) -> None:
        settings = self.settings
        for field in set(fields) & set(settings["numerical_features"] or []):
            raise SettingError(f"{field!r} is kept exact {self.context}. Take it out of numerical_features.")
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
        eval_args["mode"] = standard["mode"]
        if any(str(eval_args[key]).lower() != str(standard[key]).lower() for key in standard):
            self.warnings.append(
                f"eval_args changes the split of the protocol {self.settings['protocol']!r}. "
                "Compare these results only with others that have the same split fingerprint."
            )


def _can_train_and_test(split: object) -> bool:
    match split:
        case {"RS": [int() | float() as train, int() | float() as valid, int() | float() as test], **rest}:
            return not rest and train > 0 and valid >= 0 and test > 0
        case {"LS": "valid_and_test" | "test_only", **rest}:
            return not rest
    return False
