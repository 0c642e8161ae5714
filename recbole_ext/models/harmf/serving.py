"""Explaining HARMF and its baselines."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.layers.rating_graph import ITEM, USER
from recbole_ext.lists.content import weighed_features
from recbole_ext.models.harmf.readers import GRUReader
from recbole_ext.models.list_serving import MOST_REASONS, ListScorer
from recbole_ext.models.serving import Weights
from recbole_ext.ragged import spans

from recbole.data.interaction import Interaction

if TYPE_CHECKING:
    from recbole_ext.models.harmf.model import HARMF

SIDE_NAMES = ("user", "item")


class ReviewScorer(ListScorer):
    model: "HARMF"

    def weights(self, row: Interaction) -> Weights:
        model, tables, words = self.model, {}, []
        if not all(isinstance(encoder.word_reader, GRUReader) for encoder in model.encoders.values()):
            return super().weights(row)
        for side in model.sides:
            name = f"the {SIDE_NAMES[side]}'s {'texts' if model.text.describes_items else 'reviews'}"
            tables[name], of_words = self._read(side, model.ids(row)[side])
            words.append(of_words.assign(table=name))
        note = "Texts are shown as the model reads them: in lower case, cut short, without unknown words."
        return Weights(tables | {"words": pd.concat(words, ignore_index=True)}, [note])

    def reasons(self, user: int, item: int) -> dict[str, pd.DataFrame]:
        tables = super().reasons(user, item)
        past, adds = self.model.lists.reasons(self.history_of(user), item)
        words = self.model.once("words", lambda: weighed_features([self.model.item_words()]))
        if words is not None and words.nnz:
            shares = words[[item]].toarray()[0] * (adds.clip(min=0) @ words[past])
            best = np.argsort(-shares, kind="stable")[: min(MOST_REASONS, np.count_nonzero(shares))]
            shared = {
                "word": np.array(self.model.vocabulary, dtype=object)[best],
                "share": shares[best] / (shares.sum() or 1),
            }
            tables["words that it shares with those items"] = pd.DataFrame(shared)
        return tables

    def _read(self, side: int, entity: Tensor) -> tuple[pd.DataFrame, pd.DataFrame]:
        model, text = self.model, self.model.text
        if side == ITEM and text.describes_items:
            documents, about = text.passages_of(entity)[1], {}
        else:
            rows = model.ratings.rows_of(side, entity)[1]
            documents, others = text.document_of_row[rows], model.ratings.ids[1 - side, rows]
            about = self.items.columns(others) if side == USER else self.users.columns(others, "user_id")
            about["rating"] = (
                (model.mean + model.deviation * model.ratings.targets[rows].double()).numpy().round(4)
            )
        read = text.latest(torch.zeros_like(documents), documents, model.settings.max_reviews)
        encoder, (vectors, lengths) = model.encoders[SIDE_NAMES[side]], text.embed(documents[read])
        number, places = spans(text.firsts[documents[read]], lengths)
        spellings = np.array(model.vocabulary, dtype=object)[text.words[places].numpy()]
        reviews = {
            "number": range(1, len(read) + 1),
            **{column: values[read.numpy()] for column, values in about.items()},
            "weight": _attention(
                encoder.review_reader, encoder.word_reader(vectors, lengths), torch.tensor([len(read)])
            ),
            "text": [" ".join(spellings[number.numpy() == place]) for place in range(len(read))],
        }
        words = {
            "number": number + 1,
            "word": spellings,
            "weight": _attention(encoder.word_reader, vectors, lengths),
        }
        return pd.DataFrame(reviews), pd.DataFrame(words)


def _attention(reader: GRUReader, inputs: Tensor, lengths: Tensor) -> Tensor:
    return reader.weights(reader.gru.states(inputs, lengths), lengths)
