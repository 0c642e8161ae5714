"""TARMF, as HARMF's paper describes it: one level of BiGRU, with attention by topic."""

from recbole_ext.models.harmf.model import HARMF
from recbole_ext.models.harmf.readers import TopicJoiner, TopicReader
from recbole_ext.models.harmf.review_encoder import Reader


class TARMF(HARMF):
    """Factorisation with both priors read by one BiGRU, with an attention over the words for each factor."""

    def readers(self, side: int, word_size: int) -> tuple[Reader, Reader]:
        settings, topics = self.settings, self.settings.embedding_size
        return TopicReader(word_size, settings.text_size, topics, settings.dropout_prob), TopicJoiner(topics)
