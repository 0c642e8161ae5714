"""The short-term branch of AM_LST."""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import mse_loss, pad

from recbole_ext.common.settings import Rate, Settings, Share
from recbole_ext.data.datasets.history import EVENT
from recbole_ext.layers.als import rating_of
from recbole_ext.layers.dropout import ByteDropout, rate_for
from recbole_ext.layers.next_item_loss import Kind, NextItemLoss
from recbole_ext.models.am_lst.history_gru import HistoryGRU, PackedHistories, padded_places
from recbole_ext.models.am_lst.lane_loader import LANE, STEPS, batches_a_stretch

from recbole.data.interaction import Interaction

_MOST_MASKED = 256


class ShortTermSettings(Settings):
    hidden_size: PositiveInt
    bptt_steps: PositiveInt
    longest_history: PositiveInt | None
    hidden_dropout_prob: Rate | Literal["auto"]
    loss_type: Kind
    sampled_negatives: PositiveInt
    mask_seen: bool | Literal["auto"]
    horizon: Share | Literal["auto"]
    ranking_horizon: PositiveInt | None
    rating_state_size: NonNegativeInt
    read_details: bool
    separate_read_outs: bool
    rating_loss_weight: NonNegativeFloat


class ShortTerm(nn.Module):
    """A GRU whose state gives a query for the items to come, and a user row [bias, vector] for ratings.

    It trains on the events before `ends`.
    """

    firsts: Tensor
    ends: Tensor
    reach: Tensor
    target_weights: Tensor | None

    def __init__(
        self,
        settings: ShortTermSettings,
        item_counts: Tensor,
        table_width: int,
        spans: tuple[Tensor, Tensor],
        horizon: float,
        mask_seen: bool,
        has_ratings: bool,
        target_weights: Tensor | None,
    ) -> None:
        super().__init__()
        self.settings, self.has_ratings = settings, has_ratings
        size, dropout = settings.hidden_size, settings.hidden_dropout_prob
        if dropout == "auto":
            dropout = rate_for(item_counts)
        reads_ratings = settings.separate_read_outs and settings.read_details and has_ratings
        self._rating_size = settings.rating_state_size if reads_ratings else 0
        self.reader = HistoryGRU(
            len(item_counts), size, table_width, settings.read_details, dropout, self._rating_size
        )
        self.dropout = ByteDropout(dropout)
        self.query = nn.Linear(size, size)
        self.taste = (
            nn.Linear(self._rating_size or size, table_width) if settings.separate_read_outs else None
        )
        self.loss = NextItemLoss(settings.loss_type, item_counts, settings.sampled_negatives, mask_seen)
        firsts, ends = spans
        reach = ((ends - firsts) * horizon).long().clamp(min=1)
        for name, column in (("firsts", firsts), ("ends", ends), ("reach", reach)):
            self.register_buffer(name, column, persistent=False)
        self.register_buffer("target_weights", target_weights, persistent=False)
        self._lanes = torch.zeros(0, self.reader.state_size)

    def item_vectors(self, items: Tensor | None) -> Tensor:
        embedding = self.reader.item_embedding
        return embedding.weight if items is None else embedding(items)

    def parts(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """What `query` reads of these states, and what `taste` reads."""
        states = self.dropout(states)
        # With no second GRU, both slices are the whole state.
        return states[..., : self.query.in_features], states[..., -self._rating_size :]

    def advance(self, events: PackedHistories, table: Tensor, users: Tensor, batch: Interaction) -> Tensor:
        """The state after each step of each lane. The last is kept for the next batch, with no gradient."""
        lanes, steps = batch[LANE], batch[STEPS]
        missing = max(0, int(lanes.max()) + 1 - len(self._lanes))
        self._lanes = pad(self._lanes.to(table.device), (0, 0, 0, missing))
        width = self.settings.bptt_steps
        stretch = width * batches_a_stretch(self.settings.longest_history, width)
        is_new = (batch[EVENT] - self.firsts[users]) % stretch == 0
        before = self._lanes[lanes].masked_fill(is_new.unsqueeze(1), 0)
        states = self.reader(events, table, padded_places(batch[EVENT], steps, int(steps.max())), before)
        self._lanes[lanes] = states.detach()[torch.arange(len(lanes), device=lanes.device), steps - 1].float()
        return states

    def forward(self, events: PackedHistories, table: Tensor, users: Tensor, batch: Interaction) -> Tensor:
        """The loss of a batch of lanes."""
        states, of_ratings = self.parts(self.advance(events, table, users, batch))
        places = padded_places(batch[EVENT], batch[STEPS], states.shape[1])
        real = torch.arange(places.shape[1], device=places.device) < batch[STEPS].unsqueeze(1)
        # A held-out row lies some way past its history, so a training target does too.
        choices = torch.minimum(self.reach[users, None], self.ends[users, None] - places - 1).clamp(min=1)
        draws = torch.rand(places.shape, device=places.device)
        ahead = places + 1 + (draws * choices).long()
        # A far item says little about what to list now, though a far rating is what the test asks for.
        near = choices.clamp(max=self.settings.ranking_horizon or len(events.items))
        ranked = places + 1 + (draws * near).long()
        weights = None if self.target_weights is None else self.target_weights[ranked]
        targets = events.items[ranked] * (real if weights is None else real & (weights > 0))
        earlier = self._earlier_items(events, users, batch[EVENT])
        loss = self.loss(
            self.query(states), events.items[places], targets, self.item_vectors, earlier, 1, weights
        )
        if self.taste is None or not self.has_ratings:
            return loss
        lane, step = real.nonzero(as_tuple=True)
        rated = ahead[lane, step]
        predicted = rating_of(self.taste(of_ratings[lane, step]), table[events.items[rated]])
        rating_loss = mse_loss(predicted, events.ratings[rated])
        return loss + self.settings.rating_loss_weight * rating_loss

    def _earlier_items(self, events: PackedHistories, users: Tensor, ends: Tensor) -> Tensor:
        counts = ends - self.firsts[users]
        back = torch.arange(min(int(counts.max()), _MOST_MASKED), device=ends.device)
        return events.items[(ends[:, None] - 1 - back).clamp(min=0)] * (back < counts[:, None])
