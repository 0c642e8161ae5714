"""The settings of HARMF and its baselines."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StrictStr,
    field_validator,
)

from recbole_ext.common.settings import Rate, is_unset
from recbole_ext.models.ranking_head import HeadSettings

Strength = PositiveFloat | Literal["auto"]


class HARMFSettings(HeadSettings):
    text_field: StrictStr
    max_words: Annotated[int, Field(ge=1, le=1000)]
    max_reviews: Annotated[int, Field(ge=1, le=1000)]
    word_vectors: StrictStr | None
    word_size: PositiveInt
    text_size: PositiveInt
    embedding_size: PositiveInt
    dropout_prob: Rate
    lambda_u: Strength
    lambda_v: Strength
    init_std: PositiveFloat
    als_sweeps: PositiveInt
    encoder_passes: NonNegativeInt
    train_batch_size: PositiveInt
    text_sides: Literal["both", "user", "item"]
    attention_sides: Literal["both", "user", "item", "neither"]
    attention_levels: Literal["both", "word", "review", "neither"]
    shuffle_text: bool
    standardise: bool
    biases: bool
    user_shrinkage: Strength
    item_shrinkage: Strength
    hidden_share: Rate
    text_regression: bool
    refit_for_new_items: bool
    averaging_epochs: NonNegativeFloat
    decode_html: bool
    use_fields: bool

    @field_validator("word_vectors")
    @classmethod
    def _may_be_unset(cls, source: str | None) -> str | None:
        return None if is_unset(source) else source
