"""The settings that every run has."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, StrictStr, field_validator

from recbole_ext.common.settings import Settings


class _Parts(Settings):
    """The keys inside `eval_args` and `train_neg_sample_args`."""

    split: dict[str, list[NonNegativeFloat] | StrictStr] | None = None
    order: StrictStr | None = None
    group_by: StrictStr | None = None
    mode: StrictStr | dict[str, StrictStr] | None = None
    sample_num: Annotated[int, Field(ge=0, strict=True)] | Literal["none"] | None = None
    candidate_num: Annotated[int, Field(ge=0, strict=True)] | Literal["none"] | None = None


class RecBoleSettings(Settings):
    """Those of RecBole's settings that it would crash on, if they were of another type."""

    learner: StrictStr
    state: StrictStr | None
    field_separator: Annotated[StrictStr, Field(min_length=1)]
    seq_separator: Annotated[StrictStr, Field(min_length=1)]
    USER_ID_FIELD: StrictStr | None
    ITEM_ID_FIELD: StrictStr | None
    RATING_FIELD: StrictStr | None
    TIME_FIELD: StrictStr | None
    LABEL_FIELD: StrictStr
    NEG_PREFIX: StrictStr
    LIST_SUFFIX: StrictStr
    ITEM_LIST_LENGTH_FIELD: StrictStr
    dataset_save_path: StrictStr | None
    dataloaders_save_path: StrictStr | None
    worker: NonNegativeInt
    loss_decimal_place: NonNegativeInt
    eval_args: _Parts
    train_neg_sample_args: _Parts | None
    val_interval: dict[str, Any] | None
    threshold: dict[str, float] | None
    seq_len: dict[str, PositiveInt] | None
    discretization: dict[str, dict[str, Any]] | None
    preload_weight: dict[str, str] | None
    unload_col: dict[str, list[str] | None] | None
    unused_col: dict[str, list[str]] | None
    normalize_field: list[str] | None
    numerical_features: list[str] | None = None
    additional_feat_suffix: list[str] | StrictStr | None
    alias_of_user_id: list[str] | None
    alias_of_item_id: list[str] | None


class RunSettings(Settings):
    """RecBole's own settings, in the ranges in which it can run."""

    seed: Annotated[int, Field(ge=0, lt=2**32)]
    epochs: NonNegativeInt
    learning_rate: NonNegativeFloat
    weight_decay: NonNegativeFloat
    train_batch_size: PositiveInt | Literal["auto"]
    eval_batch_size: PositiveInt
    eval_step: int
    stopping_step: Annotated[float, Field(allow_inf_nan=True)]
    metric_decimal_place: NonNegativeInt
    metrics: Annotated[list[str], Field(min_length=1)] | str
    valid_metric: str
    topk: list[PositiveInt] | PositiveInt
    eval_args: dict[str, Any]
    load_col: dict[str, list[str] | Literal["*"] | None] | None
    benchmark_filename: list[Any] | None
    rm_dup_inter: Literal["first", "last", False] | None
    clip_grad_norm: dict[str, Any] | Literal[False, 0, ""] | None
    encoding: str | None = None
    data_path: StrictStr
    checkpoint_dir: StrictStr
    results_dir: StrictStr | None = None
    relevant_rating: float | None = None
    exclude_seen: bool | Literal["auto"] | None = None
    targets: Literal["period", "next-visit", "each-event"] | None = None
    linked_items_only: bool | None = None
    recent_share: Annotated[float, Field(gt=0, le=1)] | None = None
    resume: StrictStr | None = None
    MAX_ITEM_LIST_LENGTH: PositiveInt | None = None
    embedding_size: PositiveInt | None = None
    dropout_prob: Annotated[float, Field(ge=0, le=1)] | list[float] | None = None

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError("an encoding that Python knows, such as utf-8") from None
