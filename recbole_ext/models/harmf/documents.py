"""The text that a model may read, as word numbers."""

from collections import Counter
from itertools import chain
from logging import getLogger
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from torch import Tensor

from recbole_ext.data.rows import ROW_NUMBER, take
from recbole_ext.data.text.tokens import tokenise
from recbole_ext.models.harmf.dataset import ReviewDataset
from recbole_ext.models.harmf.settings import HARMFSettings
from recbole_ext.ragged import firsts_of, spans

from recbole.data.interaction import Interaction

_MOST_DISTINCT_WORDS = 50_000


class Corpus(NamedTuple):
    """Documents end to end. A document is a training review, or a passage of an item's description."""

    vocabulary: list[str]
    words: Tensor
    lengths: Tensor
    # Each training row's review, or the first passage of its item.
    document_of_row: Tensor
    # How many passages each item has. Empty for reviews.
    passages: Tensor


def rows_in_time_order(train: ReviewDataset) -> Interaction:
    rows = train.inter_feat
    keys = [rows[field].numpy() for field in (ROW_NUMBER, train.time_field) if field in rows]
    return take(rows, torch.from_numpy(np.lexsort(keys)))


def read_corpus(train: ReviewDataset, rows: Interaction, settings: HARMFSettings) -> Corpus:
    """With `shuffle_text`, each text goes to another row or item."""
    max_words, max_reviews = settings.max_words, settings.max_reviews
    if train.describes_items:
        texts, limit, text_of_row = (
            train.descriptions(train.text_field),
            max_words * max_reviews,
            rows[train.iid_field],
        )
    else:
        texts = [train.reviews[number] for number in rows[ROW_NUMBER].tolist()]
        limit, text_of_row = max_words, torch.arange(len(rows))
    if settings.shuffle_text:
        # RecBole's item 0 is padding.
        first = int(train.describes_items)
        texts[first:] = Random(train.config["seed"]).sample(texts[first:], len(texts) - first)

    # One string for each distinct word, or the lists would take many times the memory of the text.
    spellings: dict[str, str] = {}
    split = [
        [spellings.setdefault(word, word) for word in tokenise(text, limit, settings.decode_html)]
        for text in texts
    ]
    counts = Counter(chain.from_iterable(split[text] for text in text_of_row.unique().tolist()))
    numbers = {word: number for number, (word, _) in enumerate(counts.most_common(_MOST_DISTINCT_WORDS))}
    known = [[numbers[word] for word in text if word in numbers] for text in split]
    words = torch.from_numpy(np.fromiter(chain.from_iterable(known), np.int32))
    lengths = torch.tensor([len(text) for text in known])
    _log(train, int(lengths.count_nonzero()), len(numbers))
    if not train.describes_items:
        return Corpus(list(numbers), words, lengths, text_of_row, lengths[:0])

    # An item without text has one empty passage.
    passages = (-(-lengths // max_words)).clamp(min=1)
    item, number = spans(torch.zeros_like(passages), passages)
    passage_lengths = (lengths[item] - number * max_words).clamp(max=max_words)
    return Corpus(list(numbers), words, passage_lengths, firsts_of(passages)[text_of_row], passages)


def description_counts(train: ReviewDataset, settings: HARMFSettings) -> sparse.csr_array | None:
    """For the lists of a model that reads reviews: damped counts of the words in each item's description."""
    texts, limit = train.descriptions_beside_reviews(), settings.max_words * settings.max_reviews
    if settings.shuffle_text:
        texts[1:] = Random(train.config["seed"]).sample(texts[1:], len(texts[1:]))
    split = [tokenise(text, limit, settings.decode_html) for text in texts]
    if not any(split):
        return None
    counts = sparse.csr_array(CountVectorizer(analyzer=list, dtype=np.float32).fit_transform(split))
    counts.data = 1 + np.log(counts.data)
    return counts


def _log(train: ReviewDataset, filled: int, distinct: int) -> None:
    log, field, config = getLogger(), train.text_field, train.config
    total = f"{train.item_num - 1:,} items" if train.describes_items else f"{len(train):,} training rows"
    log.info(f"Text from {field!r}: {filled:,} of {total} have some, with {distinct:,} distinct words.")
    if not distinct:
        log.warning(f"The training rows have no words in {field!r}, so {config['model']} runs without text.")
    if train.protocol.holds_out_items and not train.describes_items:
        log.warning(
            "Under cold-item the reviews of held-out items are held out too, so those items have no text. "
            "Set text_field to a field of the item file."
        )
    if (config["dataset"], field) == ("ml-100k", "movie_title"):
        log.warning(
            f"ML-100K has no reviews, so {config['model']} reads film titles. This is only a demonstration."
        )
