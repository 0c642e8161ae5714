"""AM_LST, from "User Dynamic Interest Recommendation Algorithm Based on Attention Mechanism"."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import mse_loss, pad

from recbole_ext.data.datasets.history import EVENT, HistoryDataset
from recbole_ext.data.datasets.rows import take
from recbole_ext.data.loaders.rating import RatingTrainLoader
from recbole_ext.layers.averaging import averaged
from recbole_ext.models.am_lst.branches import CONTEXT_SIZE, Branches, Interests, Scores
from recbole_ext.models.am_lst.fusion import AttentionFusion, FixedFusion
from recbole_ext.models.am_lst.fusion_rows import FusionRows
from recbole_ext.models.am_lst.lane_loader import LANE, STEPS, LaneLoader
from recbole_ext.models.am_lst.serving import AM_LSTScorer
from recbole_ext.models.am_lst.short_term import ShortTermSettings
from recbole_ext.models.base import OF_SIGNALS, Model, Stage
from recbole_ext.models.baselines.factorisation import LFM, LFMSettings
from recbole_ext.models.rating_model import RatingBase
from recbole_ext.models.serving import History, RatedHistories

from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender

_FUSION_STEPS = 16
_RATINGS_A_STEP = 8192
_SCORES_A_STEP, _FEWEST_RANKINGS = 2**17, 16
_SCORES_FUSED = 2**18
_CHOSEN = "chosen"
# Ratings lie too close together to be logits as they are.
_SHARPNESS = 4.0


class AM_LSTSettings(LFMSettings, ShortTermSettings):
    attention: bool
    attention_size: PositiveInt
    attention_context: bool
    attention_l2: NonNegativeFloat
    item_links: bool
    warm_up_epochs: NonNegativeInt
    fusion_epochs: PositiveInt
    fusion_ranking_weight: NonNegativeFloat


class AM_LST(RatingBase, SequentialRecommender):
    """Attention over a long-term factorisation and a short-term GRU, for ratings and rankings.

        s_long = p_u . q_i        s_short = (A state + c) . e_i        x_k = s_k v_k + c_k
        a = softmax_k(h . relu(W x_k + b))                             y = P . sum_k a_k x_k

    `predict_ratings` gives ratings. `predict` and `full_sort_predict` give the score that ranks, which
    by default has a fusion of its own.
    """

    is_trained_to_rank = True
    parts = (LFM,)
    loader_class = LaneLoader
    scorer_class = AM_LSTScorer
    settings_class = AM_LSTSettings
    settings: AM_LSTSettings
    other_parameter_name = ("live_weights",)

    def __init__(self, config: Config, dataset: Any) -> None:
        super().__init__(config, dataset)
        settings = self.settings
        self.TIME, self.seconds_per_tick = dataset.time_field, dataset.seconds_per_tick
        self.fusion_rows = FusionRows(dataset)
        self.branches = Branches(config, dataset, settings, self.fusion_rows)
        # The first fusion gives ratings, and the last one ranks.
        # Were the GRU left out at first, validation by RMSE would prefer an epoch of the warm-up.
        of_both = (1.0, 0.25) if settings.fusion_ranking_weight else (1.0, 0.0)
        of_both = of_both if self.has_ratings else (0.0, 1.0)
        first_weights = [(0.5, 0.5), (0.0, 1.0)] if settings.separate_read_outs else [of_both]
        self.fusions: Any = nn.ModuleList(
            AttentionFusion(weights, settings.attention_size, CONTEXT_SIZE * settings.attention_context)
            if settings.attention
            else FixedFusion(weights)
            for weights in first_weights
        )
        self._live: list[list[Tensor]] = [[] for _ in range(1 + len(self.fusions))]
        self._item_table: Tensor | None = None

    @property
    def live_weights(self) -> list[list[Tensor]]:
        return [self.branches.long_term.live_weights, *self._live]

    @live_weights.setter
    def live_weights(self, lists: list[list[Tensor]]) -> None:
        self.branches.long_term.live_weights, *self._live = lists

    def predict_ratings(self, interaction: Interaction) -> Tensor:
        return self.to_scale(self.fusions[0](*self._rating_inputs(interaction)))

    def attention_weights(self, interaction: Interaction) -> Tensor:
        """For each row, the weights of the long-term and the short-term branch in its predicted rating."""
        short_term = self.fusions[0].second_share(*self._rating_inputs(interaction))
        return torch.stack([1 - short_term, short_term], dim=1)

    def predict(self, interaction: Interaction) -> Tensor:
        return self.to_scale(self.fusions[-1](*self.ranking_inputs(interaction)))

    def ranking_inputs(self, rows: Interaction) -> tuple[Scores, Tensor]:
        interests = self.branches(rows)
        long_term, short_term = interests.of_items(rows[self.ITEM_ID])
        return (rows.interaction.get(OF_SIGNALS, long_term), short_term), interests.context()

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        interests = self.branches(interaction)
        # A few rows at a time stay in the processor's cache.
        step = max(1, _SCORES_FUSED // self.n_items) if self.device.type == "cpu" else len(interaction)
        long_term, short_term = interests.of_all_items()
        long_term = interaction.interaction.get(OF_SIGNALS, long_term)
        parts = long_term, short_term, interests.context().unsqueeze(1)
        blocks = zip(*(part.split(step) for part in parts), strict=True)
        return torch.cat([self.to_scale(self.fusions[-1](scores, context)) for *scores, context in blocks])

    def served_weights(self) -> dict[str, Tensor]:
        return {"branches.latest.states": self.branches.latest_states(torch.arange(self.n_users))}

    def _rating_inputs(self, rows: Interaction, interests: Interests | None = None) -> tuple[Scores, Tensor]:
        interests = interests or self.branches(rows)
        # A ranking has no time, so neither has a rating that shares its score.
        has_time = self.TIME in rows and self.settings.separate_read_outs
        seconds = rows[self.TIME].double() * self.seconds_per_tick if has_time else None
        return interests.ratings(rows[self.ITEM_ID]), interests.context(seconds)

    def to_scale(self, standardised: Tensor) -> Tensor:
        return self.branches.long_term.mean + self.branches.long_term.deviation * standardised

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        """The loss of the short-term branch, on a batch of lanes."""
        table = self.branches.tables()[1] if self._item_table is None else self._item_table
        return self.branches.short_term(self.branches.events, table, interaction[self.USER_ID], interaction)

    def fold_in(self, history: History) -> None:
        self.branches.long_term.fold_in(history)

    def solve_users(self, users: Tensor, histories: RatedHistories) -> None:
        self.branches.long_term.solve_users(users, histories)
        self.branches.read_again(users)

    def with_users(self, count: int) -> dict[str, Tensor]:
        latest = self.branches.latest.state_dict(prefix="branches.latest.")
        return {name: pad(states, (0, 0, 0, count)) for name, states in latest.items()}

    @staticmethod
    def share_of(batch: Interaction, rank: int, count: int) -> Interaction:
        """A lane's state stays in its process."""
        if LANE in batch:
            return take(batch, batch[LANE] % count == rank)
        return Model.share_of(batch, rank, count)

    def weight_of(self, batch: Interaction) -> int:
        """How many terms its loss is the mean of."""
        return int(batch[STEPS].sum()) if STEPS in batch else len(batch)

    def stages(self, epoch: int, batches: LaneLoader, optimizer: torch.optim.Optimizer) -> Iterator[Stage]:
        """The factorisation, the GRU, and then each fusion, on the branches as they will predict."""
        dataset, held, branches = batches.dataset, self.fusion_rows, self.branches
        fusion_epoch = epoch - self.settings.warm_up_epochs
        holds_rows = fusion_epoch < self.settings.fusion_epochs and len(held.users)
        fits_fusion = holds_rows and fusion_epoch >= 0
        ends = held.ends if holds_rows else held.training_ends
        if self.has_ratings:
            rows: Any = held.rows_before(dataset, ends)
            ratings = RatingTrainLoader(batches.config, rows, None, True)
            yield from branches.long_term.stages(epoch, ratings, optimizer)

        batches.schedule((ends - held.firsts - 1).clamp(min=0))
        branches.short_term.ends, self._item_table = ends.to(self.device), branches.tables()[1]
        with self._averaged(0, optimizer, len(batches)):
            yield batches, self.calculate_loss
        self._item_table = None

        if fits_fusion:
            self.eval()
            with torch.no_grad():
                ends = Interaction({self.USER_ID: held.users, EVENT: held.ends[held.users]})
                everyone = branches(ends.to(self.device))
            for number, stage in self._fusion_stages().items():
                with self._averaged(1 + number, optimizer, _FUSION_STEPS):
                    yield stage(dataset, everyone)

    def _fusion_stages(self) -> dict[int, Callable[[HistoryDataset, Interests], Stage]]:
        """By the number of the fusion that each fits."""
        if not self.has_ratings:
            return {len(self.fusions) - 1: self._ranking_stage}
        if self.settings.separate_read_outs:
            return {0: self._rating_stage, 1: self._ranking_stage}
        return {0: self._joint_stage if self.settings.fusion_ranking_weight else self._rating_stage}

    def _averaged(self, number: int, optimizer: torch.optim.Optimizer, steps: int) -> Any:
        part = (self.branches.short_term, *self.fusions)[number]
        # A network is noisier than a factorisation, so its average reaches twice as far.
        span = 2 * self.settings.averaging_epochs * steps
        return averaged(list(part.parameters()), self._live[number], optimizer, span)

    @torch.no_grad()
    def _rating_stage(self, dataset: HistoryDataset, everyone: Interests) -> Stage:
        rows = self.fusion_rows.rows(dataset).to(self.device)
        owners = torch.repeat_interleave(self.fusion_rows.counts).to(self.device)
        scores, context = self._rating_inputs(rows, everyone.rows(owners))
        targets = self.branches.long_term.targets(rows)

        def loss(batch: Interaction) -> Tensor:
            index = batch[_CHOSEN]
            fused = self.fusions[0]([score[index] for score in scores], context[index])
            penalty = self.settings.attention_l2 / len(targets) * self.fusions[0].penalty()
            return mse_loss(fused, targets[index]) + penalty

        return _samples(len(rows), _RATINGS_A_STEP), loss

    @torch.no_grad()
    def _ranking_stage(self, dataset: HistoryDataset, everyone: Interests, sharpness: float = 1.0) -> Stage:
        held = self.fusion_rows

        def loss(batch: Interaction) -> Tensor:
            with torch.no_grad():
                interests = everyone.rows(batch[_CHOSEN])
                scores = interests.of_all_items()
            fused = self.fusions[-1](scores, interests.context().unsqueeze(1))
            return held.ranking_loss(dataset, batch[_CHOSEN].cpu(), sharpness * fused)

        return _samples(len(held.users), max(_SCORES_A_STEP // self.n_items, _FEWEST_RANKINGS)), loss

    def _joint_stage(self, dataset: HistoryDataset, everyone: Interests) -> Stage:
        """One score is both a rating and a place in a ranking, so its fusion is fitted to both."""
        of_ratings, rating_loss = self._rating_stage(dataset, everyone)
        batches, ranking_loss = self._ranking_stage(dataset, everyone, _SHARPNESS)
        samples = iter(of_ratings)

        def loss(batch: Interaction) -> Tensor:
            ratings = next(samples).to(self.device)
            return rating_loss(ratings) + self.settings.fusion_ranking_weight * ranking_loss(batch)

        return batches, loss


def _samples(count: int, size: int) -> list[Interaction]:
    return [Interaction({_CHOSEN: torch.randperm(count)[:size]}) for _ in range(_FUSION_STEPS)]


class RA_LST(AM_LST):
    """AM_LST's predecessor: the same branches, mixed with weights that are the same for every pair."""
