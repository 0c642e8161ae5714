"""TAMMF's third task: ranking, by its attention and its forgetting curve."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from recbole_ext.layers.picks import Pasts, weighted_sums
from recbole_ext.models.fields import Fields
from recbole_ext.models.form_arrays import arrays_of
from recbole_ext.models.ranking_head import SCALAR_SPEED, Lookup, RankingHead
from recbole_ext.models.tammf.time_attention import retention
from recbole_ext.runtime.forms.base import Part
from recbole_ext.runtime.forms.heads import AttendedSums

from recbole.config import Config
from recbole.data.interaction import Interaction

# One half of the vectors starts by forgetting slowly, and the other quickly.
_FIRST_POWERS = (0.3, 1.5)
_LONGEST_FADED = 128
_ROWS_A_CUT, _MOST_CUTS = 8, 12


class TimeHead(RankingHead):
    """For each half k of the vectors, with p the mean of the user's v_j, and n_j the events after j:

        l_jk = w_k . relu(W1 [v_j; p] + b1) + r_k z_j + s_k log f_j - t_k log(1 + n_j)

    z_j is the standardised rating. f_j is the forgetting curve, at the time of the user's latest event.
    After a random split nothing fades. After one by time, the head learns to find what follows a cut.
    """

    reads = RankingHead.reads | {
        "tasks",
        "attention_size",
        "dropout_prob",
        "time_decay",
        "curve_k",
        "curve_c",
    }

    def __init__(self, config: Config, dataset: Any, settings: Any, fields: Fields | None) -> None:
        super().__init__(config, dataset, settings, fields)
        self._is_by_time, self._attends = dataset.is_split_by_time, settings.tasks != "factorisation"
        self.fades = self._is_by_time and self._attends and settings.time_decay
        self.longest = _LONGEST_FADED if self.fades else None
        train, *held_out = config["eval_args"]["split"].get("RS", (1, 0))
        self._ahead = min(held_out[-1] / (train + sum(held_out[:-1])), 0.5)
        if self._is_by_time:
            self.loss.evenness = 1.0
        parts = len(_FIRST_POWERS)
        self.neighbour_half = nn.Linear(self.size, settings.attention_size, bias=False)
        self.owner_half = nn.Linear(self.size, settings.attention_size)
        self.w2 = nn.Parameter(torch.zeros(settings.attention_size, parts))
        self.damping, self.gain, self.of_ratings, self.of_time, self.of_order = (
            nn.Parameter(torch.zeros(parts)) for _ in range(5)
        )

    def retention(self, pasts: Pasts) -> Tensor:
        ages = (pasts.seconds[pasts.latest_places()] - pasts.seconds).float()
        return retention(ages * self.fades, self.settings.curve_k, self.settings.curve_c)

    def logits(self, pasts: Pasts, table: Tensor, places: Tensor) -> Tensor:
        logits = SCALAR_SPEED * self.of_ratings * pasts.rating_z.clamp(-3, 3).unsqueeze(1)
        if not self._attends:
            return logits
        owners, count = pasts.owners, len(pasts.users)
        # W1 is linear, so its halves are applied to the table, and not to each event.
        of_items = self.neighbour_half(table[:, 1:]).index_select(0, places)
        shares = 1 / owners.bincount()[owners]
        of_owners = weighted_sums(self.owner_half(table[:, 1:]), owners, places, shares, count)
        logits = logits + (of_items + of_owners.index_select(0, owners)).relu() @ self.w2
        if not self.fades:
            return logits
        later = pasts.latest_places() - torch.arange(len(owners), device=owners.device)
        by_time, by_order = self._powers(self.of_time), self._powers(self.of_order)
        return logits + self.retention(pasts).log()[:, None] * by_time - later.log1p()[:, None] * by_order / 2

    def _powers(self, parameter: Tensor) -> Tensor:
        return parameter.new_tensor(_FIRST_POWERS) * (SCALAR_SPEED * parameter).exp()

    def form(self) -> Part:
        _, facts, arrays = super().form()
        facts |= {"attends": self._attends, "fades": self.fades, "rating_scale": list(self.rating_scale)}
        facts |= {"tick": self._tick, "curve": [self.settings.curve_k, self.settings.curve_c]}
        arrays |= arrays_of(
            by_rating=SCALAR_SPEED * self.of_ratings,
            by_time=self._powers(self.of_time),
            by_order=self._powers(self.of_order),
            neighbour_half=self.neighbour_half.weight.T,
            owner_half=self.owner_half.weight.T,
            owner_bias=self.owner_half.bias,
            w2=self.w2,
        )
        return Part.of(AttendedSums, facts, arrays)

    def forward(self, pasts: Pasts, lookup: Lookup) -> Tensor:
        return dropout(super().forward(pasts, lookup), self.settings.dropout_prob, self.training)

    def queries(self) -> Interaction:
        if not self._is_by_time:
            return super().queries()
        counts = self.trained.counts.cpu()
        times = (counts // _ROWS_A_CUT).clamp(1, _MOST_CUTS) * (counts > 0)
        return Interaction({self.USER_ID: torch.repeat_interleave(times)})

    def hide(self, batch: Interaction) -> tuple[Pasts, Pasts, Pasts]:
        if not self._is_by_time:
            return super().hide(batch)
        users, picks = batch[self.USER_ID], self.trained
        counts = picks.counts[users]
        cuts = (counts > 1) + (torch.rand(len(users), device=users.device) * (counts - 1)).long()
        # The targets reach as far ahead as the test rows do.
        ends = (cuts + (counts * self._ahead).long().clamp(min=1)).minimum(counts)
        seen = picks.between(users, 0 * cuts, cuts)
        read = picks.between(users, (cuts - self.longest).clamp(min=0), cuts) if self.longest else seen
        return read, seen, picks.between(users, cuts, ends)
