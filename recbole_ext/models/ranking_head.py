"""The part of a rating model that is trained to rank. Each paper's package says how it reads a user."""

from collections.abc import Callable, Iterator
from math import ceil
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad

from recbole_ext.common.settings import EACH_EVENT, Settings, excludes_seen
from recbole_ext.data.datasets.meaning import EventMeaning
from recbole_ext.data.datasets.rating import AFTER_VALIDATION
from recbole_ext.data.loaders.each_event import EVENTS_SO_FAR
from recbole_ext.layers.averaging import averaged
from recbole_ext.layers.list_loss import LARGEST_FULL_SOFTMAX, ListLoss
from recbole_ext.layers.picks import Pasts, Picks, damped_softmax, weighted_sums
from recbole_ext.layers.rating_graph import ITEM, USER
from recbole_ext.models.base import Model, Stage
from recbole_ext.models.fields import Fields
from recbole_ext.models.form_arrays import arrays_of, user_fields
from recbole_ext.runtime.forms.base import Part
from recbole_ext.runtime.forms.heads import Sums

from recbole.config import Config
from recbole.data.interaction import Interaction, cat_interactions

# Adam moves every parameter at about one speed. Scalars have farther to go than vectors.
SCALAR_SPEED = 3.0
INIT_STD = 0.03
_TIMES_WIDER, _WIDEST, _NARROWEST, _MOST_NUMBERS = 8, 256, 32, 2**24
_HIDDEN_SHARE, _ROWS_A_QUERY, _MOST_QUERIES = 0.2, 4, 5
_STEPS, _SMALLEST_BATCH, _LARGEST_BATCH = 32, 16, 512
_AVERAGING_EPOCHS = 2
_AS_IF_NEW = 0.5
_ROUNDING = 5e-5

# Gives a table of rows [bias, vector], and the place of each of some items in it.
Lookup = Callable[[Tensor], tuple[Tensor, Tensor]]


class HeadSettings(Settings):
    train_batch_size: PositiveInt | Literal["auto"]
    list_readout: bool
    list_size: Annotated[int, Field(ge=2, le=4096)] | Literal["auto"] | None
    list_epochs: PositiveInt | Literal["auto"]
    list_decay: Annotated[NonNegativeFloat, Field(le=100)]


class RankingHead(Model):
    """relevance = c_i + h_u . v_i, where h_u is a weighted sum of the vectors v of what the user picked.

    It learns to find hidden events of a history from the rest, by a softmax over the items. It has no
    weights by user, so a new event or a new user needs no training.
    """

    # Its learning rate, in that of the run.
    speed: ClassVar[float] = 1.0
    # The model's settings that act on it.
    reads: ClassVar[set[str]] = {*HeadSettings.model_fields, "embedding_size", "use_fields"}
    # A list reads so many of the latest events.
    longest: int | None = None
    # 0 until its training has ended.
    chosen_epochs: Tensor

    def __init__(self, config: Config, dataset: Any, settings: Any, fields: Fields | None = None) -> None:
        super().__init__()
        if config["list_size"] == "auto":
            # The choice goes into the config, so that it holds when items are added.
            fitting = max(_NARROWEST, _MOST_NUMBERS // dataset.item_num)
            config["list_size"] = min(_TIMES_WIDER * settings.embedding_size, _WIDEST, fitting)
        self.settings, self.size, self.fields = settings, config["list_size"], fields
        self.USER_ID, self.ITEM_ID = dataset.uid_field, dataset.iid_field
        self._rating, self._time = dataset.rating_field, dataset.time_field
        self._tick, self._user_count = dataset.seconds_per_tick, dataset.user_num
        rows, self._meaning = dataset.inter_feat, EventMeaning(config)
        ratings = rows[self._rating].double()
        self.rating_scale = mean, deviation = ratings.mean().item(), ratings.std(correction=0).item() or 1.0
        least = config["relevant_rating"]
        self._least_z = -torch.inf if least is None else (least - _ROUNDING - mean) / deviation
        self._hides_seen, self._decay = excludes_seen(config), settings.list_decay + config["weight_decay"]
        self._tests_new_items = getattr(getattr(dataset, "protocol", None), "holds_out_items", False)

        # A saved model replaces `picks` with all that it knows.
        self.trained = self.picks = self.later_picks = self.picks_in(rows)
        if dataset.later_history is not None:
            self.later_picks = self.picks_in(cat_interactions([rows, dataset.later_history]))
        if config["targets"] == EACH_EVENT:
            self.all_picks = self.picks_in(dataset.events)
        counts = rows[self.ITEM_ID].bincount(minlength=dataset.item_num)
        as_targets = self.trained.items[self.trained.weights > 0].bincount(minlength=dataset.item_num)
        self.loss = ListLoss(counts, 0.5)
        # A vector that no row trains must add nothing to a score.
        vectors = torch.randn(len(counts), self.size) * INIT_STD * (counts > 0).unsqueeze(1)
        self.vectors, self.biases = nn.Parameter(vectors), nn.Parameter(as_targets.log1p() / 2)
        self.damping, self.gain = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))
        if fields is not None:
            self.field_table = nn.Parameter(torch.zeros(fields.size, 1 + self.size))
        self.register_buffer("chosen_epochs", torch.zeros(1, dtype=torch.long))
        self.live_weights: list[Tensor] = []

    def picks_in(self, rows: Interaction) -> Picks:
        users, (mean, deviation) = rows[self.USER_ID], self.rating_scale
        rating_z, seconds = torch.zeros(len(users)), torch.zeros(len(users), dtype=torch.float64)
        if self._rating in rows:
            rating_z = ((rows[self._rating] - mean) / deviation).float().nan_to_num()
        if self._time in rows:
            seconds = rows[self._time].double() * self._tick
        meaning = self._meaning.strengths(rows), self._meaning.target_weights(rows)
        return Picks(users, rows[self.ITEM_ID], rating_z, seconds, self._user_count, *meaning)

    def described(self, items: Tensor) -> Tensor | None:
        """What is known of these items without any event, as rows [bias, vector]."""
        return self._of_fields(ITEM, items)

    def _of_fields(self, side: int, ids: Tensor) -> Tensor | None:
        if self.fields is None or not self.fields.has(side):
            return None
        names = (self.USER_ID, self.ITEM_ID)
        return self.fields.total(
            side, self.field_table, Interaction({names[side]: ids, names[1 - side]: 0 * ids})
        )

    def _own_rows(self, items: Tensor) -> Tensor:
        return torch.column_stack([self.biases.index_select(0, items), self.vectors.index_select(0, items)])

    def _rows(self, items: Tensor) -> Tensor:
        own, described = self._own_rows(items), self.described(items)
        return own if described is None else own + described

    def item_table(self) -> Tensor:
        """Every item's row [c_i, v_i]."""
        return self.once(
            "items", lambda: self._rows(torch.arange(len(self.biases), device=self.biases.device))
        )

    def lookup(self) -> Lookup:
        if not self.training or len(self.biases) <= LARGEST_FULL_SOFTMAX:
            table = self.item_table()
            return lambda items: (table, items)

        def of_some(items: Tensor) -> tuple[Tensor, Tensor]:
            distinct, places = items.unique(return_inverse=True)
            return self._rows(distinct), places

        return of_some

    def logits(self, pasts: Pasts, table: Tensor, places: Tensor) -> Tensor:
        """[event, part], for the attention. Each equal part of the vectors has weights of its own."""
        return table.new_zeros(len(places), 1)

    def _damping_and_gain(self) -> tuple[Tensor, Tensor]:
        return (SCALAR_SPEED * self.damping).sigmoid(), (SCALAR_SPEED * self.gain).exp()

    def attention(self, pasts: Pasts, table: Tensor, places: Tensor) -> Tensor:
        damping, gain = self._damping_and_gain()
        logits = self.logits(pasts, table, places) + pasts.strengths.clamp(min=1e-20).log().unsqueeze(1)
        return gain * damped_softmax(logits, pasts.owners, len(pasts.users), damping)

    def forward(self, pasts: Pasts, lookup: Lookup) -> Tensor:
        """h_u"""
        table, places = lookup(pasts.items)
        weights = self.attention(pasts, table, places).T
        parts = zip(table[:, 1:].tensor_split(len(weights), dim=1), weights, strict=True)
        sums = [weighted_sums(part, pasts.owners, places, own, len(pasts.users)) for part, own in parts]
        of_fields = self._of_fields(USER, pasts.users)
        return torch.cat(sums, dim=1) if of_fields is None else torch.cat(sums, dim=1) + of_fields[:, 1:]

    def pasts(self, users: Tensor, rows: Interaction) -> Pasts:
        return (self.later_picks if AFTER_VALIDATION in rows else self.picks).of(users, self.longest)

    def user_table(self, rows: Interaction) -> Tensor:
        """Each row's [1, h_u]."""
        if EVENTS_SO_FAR in rows:
            ends = rows[EVENTS_SO_FAR]
            starts = (ends - self.longest).clamp(min=0) if self.longest else 0 * ends
            states = self(self.all_picks.between(rows[self.USER_ID], starts, ends), self.lookup())
            return pad(states, (1, 0), value=1.0)
        users, places = rows[self.USER_ID].unique(return_inverse=True)
        parts = [self(self.pasts(some, rows), self.lookup()) for some in users.split(4 * _LARGEST_BATCH)]
        return pad(torch.cat(parts), (1, 0), value=1.0)[places]

    def predict(self, interaction: Interaction) -> Tensor:
        return (self.user_table(interaction) * self.item_table()[interaction[self.ITEM_ID]]).sum(dim=1)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self.user_table(interaction) @ self.item_table().T

    def form(self) -> Part:
        """As a form of the runtime, which still lacks the users' `states`."""
        damping, gain = self._damping_and_gain()
        arrays = arrays_of(items=self.item_table(), damping=damping, gain=gain)
        if self._meaning.weights is not None:
            arrays["kind_weights"] = self._meaning.weights
        if self.fields is not None:
            arrays |= user_fields(self.fields, self.field_table[:, 1:])
        return Part.of(Sums, {"longest": self.longest}, arrays)

    def queries(self) -> Interaction:
        """An epoch's users, on the CPU. One with a long history comes several times."""
        counts = self.trained.counts.cpu()
        times = (counts // _ROWS_A_QUERY).clamp(1, _MOST_QUERIES) * (counts > 0)
        return Interaction({self.USER_ID: torch.repeat_interleave(times)})

    def hidden_share(self, batch: Interaction) -> Tensor:
        return self.biases.new_full((len(batch),), _HIDDEN_SHARE)

    def hide(self, batch: Interaction) -> tuple[Pasts, Pasts, Pasts]:
        """Of each query: the events that it reads, those that it has had, and those that it should find."""
        whole = self.trained.of(users := batch[self.USER_ID])
        counts = self.trained.counts[users]
        is_hidden = torch.rand(len(whole.items), device=users.device) < self.hidden_share(batch)[whole.owners]
        is_hidden[counts.cumsum(0) - 1 - (torch.rand(len(users), device=users.device) * counts).long()] = True
        rest = whole.where(~is_hidden)
        return rest, rest, whole.where(is_hidden)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        (read, seen, targets), lookup = self.hide(interaction), self.lookup()
        targets = targets.where((targets.rating_z >= self._least_z) & (targets.weights > 0))
        items, offsets = self.loss.candidates(targets.items)
        table, places = lookup(items)
        rows = table.index_select(0, places)
        if self._tests_new_items and self.described(items[:1]) is not None:
            is_as_if_new = torch.rand(len(items), 1, device=items.device) < _AS_IF_NEW
            rows = rows - is_as_if_new * self._own_rows(items)
        logits = torch.addmm(rows[:, 0] + offsets, self(read, lookup), rows[:, 1:].T)
        return self.loss(logits.float(), items, targets, seen if self._hides_seen else None)

    def steps(self, queries: int) -> int:
        """As in RecBole, a number in `train_batch_size` counts training rows."""
        if (size := self.settings.train_batch_size) == "auto":
            return ceil(queries / min(max(queries / _STEPS, _SMALLEST_BATCH), _LARGEST_BATCH))
        return max(ceil(len(self.trained.items) / size), ceil(queries / (4 * _LARGEST_BATCH)))

    def stages(self, epoch: int, batches: Any, optimizer: torch.optim.Optimizer) -> Iterator[Stage]:
        queries = self.queries()
        parts = torch.randperm(len(queries)).tensor_split(min(self.steps(len(queries)), len(queries)))
        steps = [Interaction({name: queries[name][part] for name in queries.columns}) for part in parts]
        tables = [parameter for parameter in self.parameters() if parameter.dim() > 1]
        kept = max(1 - optimizer.param_groups[0]["lr"] * self._decay, 0.5)

        def decay(*_: object) -> None:
            for table in tables:
                table.detach().mul_(kept)

        with (
            averaged(list(self.parameters()), self.live_weights, optimizer, _AVERAGING_EPOCHS * len(steps)),
            optimizer.register_step_pre_hook(decay),
        ):
            yield steps, self.calculate_loss
