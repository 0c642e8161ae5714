"""AM_LST's two branches, and what they make of a history."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from recbole_ext.common.errors import DataError
from recbole_ext.common.ragged import spans
from recbole_ext.data.datasets.history import EVENT, HistoryDataset
from recbole_ext.layers.als import rating_of
from recbole_ext.models.am_lst.fusion_rows import FusionRows, held_out_share, hides_seen
from recbole_ext.models.am_lst.history_gru import PackedHistories, log_gap
from recbole_ext.models.am_lst.short_term import ShortTerm
from recbole_ext.models.baselines.factorisation import LFM
from recbole_ext.ranking.solved import Solved

from recbole.config import Config
from recbole.data.interaction import Interaction

CONTEXT_SIZE = 3

MISFIT_EVENTS, _USERS_AT_ONCE = 64, 8192
_LONG_AGO = -1e10

# The long-term score and the short-term score.
Scores = tuple[Tensor, Tensor]


class Interests(NamedTuple):
    """What the branches know at the end of each of some histories, and of all items."""

    long_term: Tensor
    short_term: Tensor | None
    query: Tensor
    length: Tensor
    misfit: Tensor
    seconds: Tensor
    item_table: Tensor
    item_vectors: Tensor

    def rows(self, index: Tensor) -> "Interests":
        columns: list[Any] = [column if column is None else column[index] for column in self[:-2]]
        return Interests._make([*columns, self.item_table, self.item_vectors])

    def of_all_items(self) -> Scores:
        users, items = self.long_term, self.item_table
        long_term = torch.addmm(users[:, :1] + items[:, 0], users[:, 1:], items[:, 1:].T)
        return long_term, self.query @ self.item_vectors.T

    def of_items(self, items: Tensor) -> Scores:
        short_term = (self.query * self.item_vectors[items]).sum(dim=1)
        return rating_of(self.long_term, self.item_table[items]), short_term

    def ratings(self, items: Tensor) -> Scores:
        """In the paper the GRU predicts no rating, and its next-item score stands in."""
        if self.short_term is None:
            return self.of_items(items)
        item_rows = self.item_table[items]
        return rating_of(self.long_term, item_rows), rating_of(self.short_term, item_rows)

    def context(self, seconds: Tensor | None = None) -> Tensor:
        """How long the history is, how badly one taste explains it, and its age, scaled to like sizes."""
        age = torch.zeros_like(self.misfit) if seconds is None else log_gap(seconds - self.seconds)
        return torch.stack([self.length.log1p() - 4, 2 * self.misfit.log() + 1, 4 * age], dim=1)


class Branches(nn.Module):
    starts: Tensor

    def __init__(self, config: Config, dataset: HistoryDataset, settings: Any, held: FusionRows) -> None:
        super().__init__()
        rows: Any = held.rows_before(dataset, held.training_ends)
        self.long_term = LFM(config, rows)
        self.short_term = ShortTerm(
            settings,
            torch.bincount(rows.inter_feat[dataset.iid_field], minlength=dataset.item_num),
            1 + settings.embedding_size,
            (held.firsts, held.training_ends),
            held_out_share(config) if settings.horizon == "auto" else settings.horizon,
            hides_seen(config) if settings.mask_seen == "auto" else settings.mask_seen,
            self.long_term.has_ratings,
            dataset.target_weights(),
        )
        fields = dataset.iid_field, dataset.rating_field, dataset.time_field
        self._list_fields = [field + config["LIST_SUFFIX"] for field in fields]
        self._length_field, self._seconds_per_tick = dataset.item_list_length_field, dataset.seconds_per_tick
        self.register_buffer("starts", dataset.starts, persistent=False)
        self.events = self._events([dataset.events[field] for field in fields], held.firsts)
        same_user = dataset.events[dataset.uid_field].diff() == 0
        self._has_mere_steps = bool((dataset.events[dataset.time_field].diff()[same_user] == 1).all())
        # A saved model keeps `latest_states`, and so reads no history again for a list.
        self.latest = Solved()

    def tables(self) -> tuple[Tensor, Tensor]:
        """The factorisation's rows [bias, vector] of users and of items. No other loss trains them."""
        users, items = (table.detach() for table in self.long_term.tables())
        if not self.long_term.has_ratings:
            return torch.zeros_like(users), torch.zeros_like(items)
        if self.long_term.settings.biases:
            return users, items
        return pad(users[:, 1:], (1, 0)), pad(items[:, 1:], (1, 0))

    def forward(self, rows: Interaction) -> Interests:
        users, short_term = rows[self.long_term.USER_ID], self.short_term
        if EVENT in rows:
            events, ends = self.events, rows[EVENT]
            lengths = ends - short_term.firsts[users]
            if ((lengths < 0) | (ends > self.starts[users + 1])).any():
                raise DataError(
                    f"A row's {EVENT!r} is of another user. Drop that field to use the row's lists."
                )
        else:
            events, ends, lengths = self._listed_histories(rows)
        # Rows that share a history share its pass through the GRU.
        keys, row = (2 * ends + (lengths == 0)).unique(return_inverse=True)
        users, ends, lengths = (
            torch.empty_like(keys).scatter(0, row, part) for part in (users, ends, lengths)
        )
        user_table, item_table = self.tables()
        if self.latest.is_solved and EVENT in rows and ends.equal(self.starts[users + 1]):
            states = torch.from_numpy(self.latest.arrays["states"])[users]
        else:
            states = self._states(events, ends, lengths)
        states, of_ratings = short_term.parts(states)
        return Interests(
            user_table[users],
            None if short_term.taste is None else short_term.taste(of_ratings),
            short_term.query(states),
            lengths,
            _misfit(events, ends, lengths, user_table[users], item_table),
            events.seconds[ends - 1].masked_fill(lengths == 0, _LONG_AGO),
            item_table,
            short_term.item_vectors(None),
        ).rows(row)

    def _states(self, events: PackedHistories, ends: Tensor, lengths: Tensor) -> Tensor:
        read = lengths.clamp(min=0, max=self.short_term.settings.longest_history)
        return self.short_term.reader.final_states(events, self.tables()[1], ends - read, read)

    @torch.no_grad()
    def latest_states(self, users: Tensor) -> Tensor:
        """The GRU's state after each user's whole history."""
        parts = users.to(self.starts.device).split(_USERS_AT_ONCE)
        spans_of = ((self.starts[some], self.starts[some + 1]) for some in parts)
        return torch.cat([self._states(self.events, ends, ends - firsts) for firsts, ends in spans_of]).cpu()

    def read_again(self, users: Tensor) -> None:
        """Bring the stored states of these users up to the ends of their histories."""
        if self.latest.is_solved:
            self.latest.arrays["states"][users.numpy()] = self.latest_states(users).numpy()

    def _events(self, columns: list[Tensor], firsts: Tensor) -> PackedHistories:
        items, ratings, times = columns
        targets = (ratings.float() - self.long_term.mean) / self.long_term.deviation
        return PackedHistories(items, targets, times.double() * self._seconds_per_tick, firsts)

    def _listed_histories(self, rows: Interaction) -> tuple[PackedHistories, Tensor, Tensor]:
        items, ratings, times = self._list_fields
        columns = dict(rows.interaction)
        if items in columns and not self.long_term.has_ratings:
            columns[ratings] = torch.ones_like(columns[items])
        if items in columns and self._has_mere_steps:
            columns.setdefault(times, torch.ones_like(columns[items]).cumsum(dim=-1))
        for field in (*self._list_fields, self._length_field):
            if field not in columns:
                raise DataError(f"The rows have no {field!r}. Add it, or take rows from a part of the split.")
        lengths, lists = columns[self._length_field], [columns[field] for field in self._list_fields]
        width = lists[0].shape[-1]
        shapes = {values.shape for values in lists}
        if shapes != {(len(lengths), width)} or (lengths.clamp(0, width) != lengths).any():
            raise DataError(
                f"Give {', '.join(self._list_fields)} one shape, and no {self._length_field} past its width."
            )
        # One more column keeps lists of width 0 apart.
        firsts = torch.arange(len(lengths), device=lengths.device) * (width + 1)
        events = self._events([pad(values, (0, 1)).flatten() for values in lists], firsts)
        return events, firsts + lengths, lengths


def _misfit(events: PackedHistories, ends: Tensor, lengths: Tensor, users: Tensor, items: Tensor) -> Tensor:
    """The factorisation's mean squared error on the end of each history, drawn towards 1 if that is short."""
    counts = lengths.clamp(max=MISFIT_EVENTS)
    row, places = spans(ends - counts, counts)
    errors = rating_of(users[row], items[events.items[places]]) - events.ratings[places]
    return users.new_ones(len(ends)).index_add(0, row, errors.square()) / (counts + 1)
