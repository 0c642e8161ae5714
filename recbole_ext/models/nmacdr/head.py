"""NMACDR's attention, neighbours and bridge, trained to rank the target's items."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import dropout, pad

from recbole_ext.layers.picks import Pasts, Picks, damped_softmax, weighted_sums
from recbole_ext.models.form_arrays import arrays_of
from recbole_ext.models.ranking_head import INIT_STD, SCALAR_SPEED, Lookup, RankingHead
from recbole_ext.ranking.signals.cross_domain import spaces_of
from recbole_ext.ranking.solved import Solved
from recbole_ext.ranking.user_search import HEADS, Search, Spaces, is_by_lsh
from recbole_ext.runtime.forms.base import Part
from recbole_ext.runtime.forms.bridged import BridgedSums

from recbole.config import Config
from recbole.data.interaction import Interaction

_IS_COLD = "is_cold"
_SOURCE_SIZE, _SOURCE_DROPOUT = 32, 0.3
_FIRST_GAINS = (0.3, *[3.0] * len(HEADS))
_WARM_FOR_EACH_COLD = 2


class BridgeHead(RankingHead):
    """h_u = g W sum_j a_j s_j  +  sum_k g_k sum_n b_kn t_n  +  the user's own target items

    a attends to the user's source items, and W bridges them. Each head k attends to the nearest shared users
    by one kind of cosine in the source, b_kn = softmax_n(p_k log cos_k(u, n)). t_n sums the vectors of the
    neighbour's target items. The gains g differ between users with target items and those without.
    """

    speed = 4.0
    reads = RankingHead.reads | {"encoder", "n_neighbours", "list_neighbours", "neighbour_search"}

    def __init__(self, config: Config, dataset: Any, settings: Any) -> None:
        super().__init__(config, dataset, settings)
        self._seed, self._tests_cold_users = config["seed"], config["protocol"] == "cold-user"
        self._attends, self.loss.evenness = settings.encoder != "mean", 0.75
        source, size = dataset.source, min(_SOURCE_SIZE, self.size)
        self.source_picks = self.source_picks_in(dataset.source_users, source.inter_feat[source.iid_field])
        self.source_vectors = nn.Parameter(torch.randn(source.item_num, size) * INIT_STD)
        self.source_query = nn.Parameter(torch.zeros(size))
        self.bridge = nn.Linear(size, self.size, bias=False)
        self.sharpness = nn.Parameter(torch.zeros(len(HEADS)))
        self.gains = nn.Parameter(torch.zeros(2 * len(_FIRST_GAINS)))
        self.index = Solved()

    def source_picks_in(self, users: Tensor, items: Tensor) -> Picks:
        nothing = torch.zeros(len(users))
        return Picks(users, items, nothing, nothing, len(self.trained.counts))

    def shared_users(self) -> Tensor:
        return (self.source_picks.counts * self.trained.counts).nonzero().squeeze(1)

    def index_the_source(self) -> None:
        sets = self._sets(torch.arange(len(self.trained.counts)))
        shared = self.shared_users().numpy()
        self.index.arrays = {"shared": shared, "sets": sets[shared], **spaces_of(sets, self._seed)._asdict()}

    def _sets(self, users: Tensor) -> sparse.csr_array:
        own = self.source_picks.of(users)
        pairs, shape = (
            (own.owners.cpu().numpy(), own.items.cpu().numpy()),
            (len(users), len(self.source_vectors)),
        )
        return sparse.csr_array((np.ones(len(own.items), np.float32), pairs), shape).sign()

    @cached_property
    def _search(self) -> Search:
        arrays = self.index.arrays
        return Search(arrays["sets"], Spaces(arrays["related"], arrays["axes"]), **self._search_settings())

    def _search_settings(self) -> dict[str, Any]:
        by_lsh = is_by_lsh(self.settings.neighbour_search, len(self.index.arrays["shared"]))
        return {"count": self.settings.list_neighbours, "by_lsh": by_lsh, "seed": self._seed}

    def _cold_and_warm_gains(self) -> Tensor:
        return (SCALAR_SPEED * self.gains).exp().view(2, -1) * self.gains.new_tensor(_FIRST_GAINS)

    def _powers(self) -> Tensor:
        return self._attends * (SCALAR_SPEED * self.sharpness).exp()

    def _gains(self, pasts: Pasts) -> Tensor:
        """[user, the bridge and then each head]"""
        is_warm = pasts.owners.bincount(minlength=len(pasts.users)) > 0
        return self._cold_and_warm_gains().index_select(0, is_warm.long())

    def source_attention(self, pasts: Pasts) -> tuple[Pasts, Tensor]:
        """The users' source events, and their weights with the gain."""
        own = self.source_picks.of(pasts.users)
        logits = self._attends * (self.source_vectors @ self.source_query).index_select(0, own.items)
        weights = damped_softmax(logits, own.owners, len(own.users), 0.5)
        return own, weights * self._gains(pasts)[:, 0].index_select(0, own.owners)

    def neighbour_attention(self, pasts: Pasts) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each head: places among the users, their neighbours, and the weights with the gain."""
        if not self.index.is_solved or not len(shared := self.index.arrays["shared"]):
            return []
        users, heads, gains = pasts.users.cpu().numpy(), [], self._gains(pasts)
        places = shared.searchsorted(users).clip(max=len(shared) - 1)
        # A user is no neighbour of their own.
        found = self._search.nearest(self._sets(pasts.users), np.where(shared[places] == users, places, -1))
        powers = self._powers()
        for head, cosines in enumerate(found):
            owners = torch.repeat_interleave(torch.from_numpy(np.diff(cosines.indptr)).to(pasts.users))
            logits = powers[head] * torch.from_numpy(cosines.data).to(powers).log()
            weights = damped_softmax(logits, owners, len(users), 1.0) * gains[:, 1 + head].index_select(
                0, owners
            )
            heads.append((owners, torch.from_numpy(shared[cosines.indices]).to(owners), weights))
        return heads

    def tastes(self, neighbours: Tensor, lookup: Lookup) -> Tensor:
        """t_n"""
        theirs = self.trained.of(neighbours)
        table, places = lookup(theirs.items)
        shares = self.trained.counts[neighbours][theirs.owners].float().rsqrt()
        return weighted_sums(table[:, 1:], theirs.owners, places, shares, len(neighbours))

    def forward(self, pasts: Pasts, lookup: Lookup) -> Tensor:
        count, (own, weights) = len(pasts.users), self.source_attention(pasts)
        attended = weighted_sums(self.source_vectors, own.owners, own.items, weights, count)
        states = super().forward(pasts, lookup) + self.bridge(
            dropout(attended, _SOURCE_DROPOUT, self.training)
        )
        if heads := self.neighbour_attention(pasts):
            distinct = torch.cat([neighbours for _, neighbours, _ in heads]).unique()
            tastes = self.tastes(distinct, lookup)
            for owners, neighbours, weights in heads:
                places = torch.searchsorted(distinct, neighbours)
                states = states + weighted_sums(tastes, owners, places, weights, count)
        return states

    def form(self) -> Part:
        (_, facts, arrays), source = super().form(), self.source_picks
        arrays |= arrays_of(
            source_items=source.items.int(),
            source_starts=pad(source.counts.cumsum(0), (1, 0)),
            source_vectors=self.source_vectors,
            source_query=self._attends * self.source_query,
            bridge=self.bridge.weight.T,
            gains=self._cold_and_warm_gains(),
        )
        if self.index.is_solved and len(shared := torch.from_numpy(self.index.arrays["shared"])):
            places = torch.full_like(source.counts, -1).index_copy(0, shared, torch.arange(len(shared)))
            tastes = self.tastes(shared, self.lookup())
            arrays |= arrays_of(shared_places=places, tastes=tastes, powers=self._powers())
            facts |= {"index": "head.index.", "search": self._search_settings()}
        return Part.of(BridgedSums, facts, arrays)

    def queries(self) -> Interaction:
        """Each shared user once with every target item hidden, beside users who keep most of theirs."""
        cold, warm = self.shared_users().cpu(), super().queries()[self.USER_ID]
        if self._tests_cold_users:
            warm = warm[torch.randperm(len(warm))[: _WARM_FOR_EACH_COLD * len(cold)]]
        users = torch.cat([cold, warm])
        return Interaction({self.USER_ID: users, _IS_COLD: torch.arange(len(users)) < len(cold)})

    def hidden_share(self, batch: Interaction) -> Tensor:
        return super().hidden_share(batch).masked_fill(batch[_IS_COLD], 1.0)
