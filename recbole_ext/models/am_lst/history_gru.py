"""A GRU that reads whole histories from one flat store."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from recbole_ext.layers.dropout import ByteDropout

_EVENTS_AT_ONCE = 2**15
_INIT_STD = 0.1


def log_gap(seconds: Tensor) -> Tensor:
    """0 for no time, about 1 for a day."""
    return seconds.clamp(min=0).log1p().float() / 11


class PackedHistories(nn.Module):
    """Histories end to end. They start at `firsts`."""

    items: Tensor
    ratings: Tensor
    seconds: Tensor
    gaps: Tensor

    def __init__(self, items: Tensor, ratings: Tensor, seconds: Tensor, firsts: Tensor) -> None:
        super().__init__()
        gaps = log_gap(pad(seconds.diff(), (1, 0))).index_fill(0, firsts[firsts < len(items)], 0)
        for name, column in (("items", items), ("ratings", ratings), ("seconds", seconds), ("gaps", gaps)):
            self.register_buffer(name, column, persistent=False)


class HistoryGRU(nn.Module):
    """The input for an event is tanh(e_i), or with `details`, tanh(e_i + U [d, d q_i, b_i, gap]).

    d = r - b_i is how the rating departs from the item's bias. A `table` has the rows [b_i, q_i].

    With a `rating_size` too, a second GRU reads [d, d q_i, b_i, gap] alone, and the two states are joined.
    It has no item embeddings, so it is slow to learn the ratings by heart while the ranking still improves.
    """

    def __init__(
        self, items: int, size: int, table_width: int, details: bool, dropout: float, rating_size: int = 0
    ) -> None:
        super().__init__()
        self.item_embedding = nn.Embedding(items, size, padding_idx=0)
        nn.init.normal_(self.item_embedding.weight[1:], std=_INIT_STD)
        self.details = nn.Linear(table_width + 2, size, bias=False) if details else None
        self.dropout = ByteDropout(dropout)
        self.gru = nn.GRU(size, size, batch_first=True)
        self.rating_gru = nn.GRU(table_width + 2, rating_size, batch_first=True) if rating_size else None
        self.state_size = size + rating_size

    def forward(self, events: PackedHistories, table: Tensor, places: Tensor, states: Tensor) -> Tensor:
        """From `states` [history, size], the state after each of the events at `places` [history, step]."""
        items = events.items[places]
        inputs = self.dropout(self.item_embedding(items))
        if self.details is None:
            return self.gru(inputs.tanh(), states.unsqueeze(0))[0]
        known = nn.functional.embedding(items, table)
        bias, vector = known[..., :1], known[..., 1:]
        departure = events.ratings[places].unsqueeze(2) - bias
        details = torch.cat([departure, departure * vector, bias, events.gaps[places].unsqueeze(2)], dim=2)
        inputs = inputs + self.details(details)
        if self.rating_gru is None:
            return self.gru(inputs.tanh(), states.unsqueeze(0))[0]
        first, second = (
            part.contiguous() for part in states.unsqueeze(0).tensor_split([self.gru.hidden_size], 2)
        )
        return torch.cat([self.gru(inputs.tanh(), first)[0], self.rating_gru(details, second)[0]], dim=2)

    def final_states(self, events: PackedHistories, table: Tensor, firsts: Tensor, lengths: Tensor) -> Tensor:
        """The state after each history. An empty one has zeros."""
        states = table.new_zeros(len(firsts), self.state_size)
        # The loop is planned on the CPU, so that it never waits for a GPU.
        lengths, done = lengths.cpu(), 0
        while len(busy := (lengths > done).nonzero().squeeze(1)):
            left = lengths[busy] - done
            # Half of the histories fill the block, so little of it is padding.
            width = min(int(left.median()), max(1, _EVENTS_AT_ONCE // len(busy)))
            busy = busy.to(firsts.device, non_blocking=True)
            steps = left.clamp(max=width).to(firsts.device, non_blocking=True)
            block = self(events, table, padded_places(firsts[busy] + done, steps, width), states[busy])
            states = states.index_copy(0, busy, block[torch.arange(len(busy), device=busy.device), steps - 1])
            done += width
        return states


def padded_places(firsts: Tensor, steps: Tensor, width: int) -> Tensor:
    """`steps` places from each of `firsts` on. A short row repeats its last place."""
    offsets = torch.arange(width, device=firsts.device)
    return firsts.unsqueeze(1) + torch.minimum(offsets, steps.unsqueeze(1) - 1)
