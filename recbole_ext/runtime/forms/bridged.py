"""A user's state from their own items, from their items of a source domain, and from their neighbours'."""

from functools import cached_property

import numpy as np
from scipy import sparse

from recbole_ext.common.arrays import assembled, under
from recbole_ext.ranking.user_search import Search, Spaces
from recbole_ext.runtime.forms.formulas import damped_softmax
from recbole_ext.runtime.forms.heads import Sums
from recbole_ext.runtime.histories import History


class BridgedSums(Sums):
    """h_u = g W sum_j a_j s_j  +  sum_k g_k sum_n b_kn t_n  +  the sum over the user's own items

    `gains` has a row for users with no items of their own, and one for the others. The users' source items
    lie end to end in `source_items`. The neighbours are searched in the weights under the name `index`.
    """

    def fresh(self, user: int, history: History, signals: np.ndarray | None = None) -> np.ndarray:
        arrays, state = self.arrays, self.state(user, history)
        items = arrays["source_items"][slice(*arrays["source_starts"][user : user + 2])]
        if len(items):
            state[1:] += self._transferred(user, items, arrays["gains"][1])
        return self.scores(state[None])

    def of_source(self, history: History) -> np.ndarray:
        return self.scores(np.append(1, self._transferred(0, history.items, self.arrays["gains"][0]))[None])

    @cached_property
    def _search(self) -> Search:
        index = assembled(under(self.facts["index"], self.shared.weights))
        return Search(index["sets"], Spaces(index["related"], index["axes"]), **self.facts["search"])

    def _transferred(self, user: int, items: np.ndarray, gains: np.ndarray) -> np.ndarray:
        arrays, vectors = self.arrays, self.arrays["source_vectors"][items]
        state = gains[0] * damped_softmax(vectors @ arrays["source_query"], 0.5) @ vectors @ arrays["bridge"]
        if "tastes" not in arrays:
            return state
        distinct, shape = np.unique(items), (1, len(arrays["source_vectors"]))
        own = sparse.csr_array((np.ones(len(distinct), np.float32), distinct, [0, len(distinct)]), shape)
        # A user is no neighbour of their own.
        found = self._search.nearest(own, arrays["shared_places"][user, None])
        for cosines, power, gain in zip(found, arrays["powers"], gains[1:], strict=True):
            state += (
                gain * damped_softmax(power * np.log(cosines.data), 1.0) @ arrays["tastes"][cosines.indices]
            )
        return state
