"""HARMF's factors of what was picked, with the items' text as their prior."""

from math import ceil
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from recbole_ext.layers.picks import weighted_sums
from recbole_ext.models.fields import Fields
from recbole_ext.models.ranking_head import INIT_STD, RankingHead
from recbole_ext.ranking import links
from recbole_ext.ranking.solved import Solved

from recbole.config import Config

# The vocabulary has the commonest words first.
_MOST_WORDS, _WORDS_AN_ITEM = 20_000, 256
_FEWEST_STEPS = 16


class TextHead(RankingHead):
    """An item's row is its own, which decays towards zero, plus a prior from its text:

        prior_i = A theta_i + sum_w a_iw e_w + g log(1 + words of i)        a_iw = tfidf_iw exp(tanh(u . e_w))

    theta_i is the item encoder's output, if that was trained on ratings. A new item has the prior alone.
    """

    speed = 5.0
    reads = RankingHead.reads | {"text_field", "max_words", "max_reviews", "shuffle_text", "decode_html"}
    reads |= {"text_sides", "attention_sides", "attention_levels"}
    encoded: Tensor

    def __init__(
        self, config: Config, dataset: Any, settings: Any, fields: Fields | None, words: int
    ) -> None:
        super().__init__(config, dataset, settings, fields)
        self.reads_text = settings.text_sides != "user"
        self._attends = settings.attention_sides in ("both", "item")
        self._attends &= settings.attention_levels in ("both", "word")
        self.words = nn.Parameter(torch.randn(min(words, _MOST_WORDS), 1 + self.size) * INIT_STD)
        self.query, self.of_length = (nn.Parameter(torch.zeros(1, 1 + self.size)) for _ in range(2))
        self.of_encoder = nn.Parameter(torch.zeros(1 + settings.embedding_size, 1 + self.size))
        self.register_buffer("encoded", torch.zeros(dataset.item_num, 1 + settings.embedding_size))
        self.text = Solved()

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        """The vocabulary is the checkpoint's, even if the text has changed."""
        if (words := state[f"{prefix}words"]).shape != self.words.shape:
            self.words.data = self.words.new_zeros(words.shape)
        super()._load_from_state_dict(state, prefix, *others)

    def read(self, counts: sparse.csr_array) -> None:
        """Take in the items' damped word counts. The trained items alone say what is rare."""
        trained = counts[self.loss.trained.cpu().numpy()][:, : len(self.words)]
        holders = np.bincount(trained.indices, minlength=len(self.words))
        # A word of one item could only learn that item by heart.
        rarity = (1 + np.log((1 + trained.shape[0]) / (1 + holders))) * (holders > 1)
        lengths = np.log1p(np.diff(trained.indptr))
        self.text.arrays = {"rarity": rarity.astype(np.float32)}
        self.text.arrays["scale"] = np.array([lengths.mean(), lengths.std() or 1.0], np.float32)
        self.text.arrays |= self.weighed(counts)

    def weighed(self, counts: sparse.csr_array) -> dict[str, Any]:
        counts, (mean, deviation) = counts[:, : len(self.words)], self.text.arrays["scale"]
        weights = links.scaled(counts, np.ones(counts.shape[0], np.float32), self.text.arrays["rarity"])
        weights.eliminate_zeros()
        lengths = ((np.log1p(np.diff(counts.indptr)) - mean) / deviation).clip(-5, 5).astype(np.float32)
        return {"weights": links.unit_rows(links.strongest(weights, _WORDS_AN_ITEM)), "lengths": lengths}

    def word_attention(self, items: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Places in `items`, their words, and the weights a."""
        own = self.text.arrays["weights"][items.cpu().numpy()]
        counts, words = (torch.from_numpy(each).to(items) for each in (np.diff(own.indptr), own.indices))
        weights = torch.from_numpy(own.data).to(self.words)
        if self._attends:
            weights = weights * (self.words @ self.query[0]).tanh().exp().index_select(0, words)
        return torch.repeat_interleave(counts), words, weights

    def described(self, items: Tensor) -> Tensor | None:
        of_fields = super().described(items)
        if not self.reads_text:
            return of_fields
        lengths = torch.from_numpy(self.text.arrays["lengths"][items.cpu().numpy()]).to(self.words)
        prior = weighted_sums(self.words, *self.word_attention(items), len(items))
        prior = prior + lengths.unsqueeze(1) * self.of_length + self.encoded[items] @ self.of_encoder
        return prior if of_fields is None else prior + of_fields

    def steps(self, queries: int) -> int:
        """As for the encoders, `train_batch_size` is the most users in a step."""
        return max(ceil(queries / self.settings.train_batch_size), min(_FEWEST_STEPS, queries // 16))
