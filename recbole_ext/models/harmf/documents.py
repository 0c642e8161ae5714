"""The text that a model may read, as word numbers."""

from collections import Counter
from itertools import chain
from logging import getLogger
from random import Random

import numpy as np
import torch
from scipy import sparse

from recbole_ext.common.ragged import firsts_of
from recbole_ext.data.datasets.rows import ROW_NUMBER, take
from recbole_ext.data.text.tokens import tokenise
from recbole_ext.models.harmf.dataset import ReviewDataset
from recbole_ext.models.harmf.settings import HARMFSettings
from recbole_ext.models.harmf.text_store import TextStore, cut_into_passages
from recbole_ext.ranking.features import damped_counts

from recbole.data.interaction import Interaction

_MOST_DISTINCT_WORDS = 50_000


def rows_in_time_order(train: ReviewDataset) -> Interaction:
    rows = train.inter_feat
    keys = [rows[field].numpy() for field in (ROW_NUMBER, train.time_field) if field in rows]
    return take(rows, torch.from_numpy(np.lexsort(keys)))


def read_text(
    train: ReviewDataset, rows: Interaction, settings: HARMFSettings
) -> tuple[list[str], TextStore]:
    """The vocabulary and the documents. With `shuffle_text`, each text goes to another row or item."""
    if train.describes_items:
        texts = train.descriptions(train.text_field)
        limit, text_of_row = settings.max_words * settings.max_reviews, rows[train.iid_field]
    else:
        texts = [train.reviews[number] for number in rows[ROW_NUMBER].tolist()]
        limit, text_of_row = settings.max_words, torch.arange(len(rows))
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
        return list(numbers), TextStore(words, lengths, text_of_row, lengths[:0])
    passages, lengths = cut_into_passages(lengths, settings.max_words)
    return list(numbers), TextStore(words, lengths, firsts_of(passages)[text_of_row], passages)


def description_counts(train: ReviewDataset, settings: HARMFSettings) -> sparse.csr_array | None:
    """For a model that reads reviews: damped counts of the words in each item's description."""
    texts, limit = train.descriptions_beside_reviews(), settings.max_words * settings.max_reviews
    if settings.shuffle_text:
        texts[1:] = Random(train.config["seed"]).sample(texts[1:], len(texts[1:]))
    return damped_counts([tokenise(text, limit, settings.decode_html) for text in texts])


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
