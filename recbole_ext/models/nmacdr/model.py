"""NMACDR, from Sun and Wang's paper on neighbour enhancement and multi-head attention, and its parent."""

from functools import cached_property
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, ValidationInfo, field_validator
from torch import Tensor, nn

from recbole_ext.data.datasets.cross_domain import CrossDomainDataset
from recbole_ext.data.datasets.stored import StoredDataset
from recbole_ext.layers.rating_graph import ITEM, USER, Pair
from recbole_ext.models.headed import HeadedModel
from recbole_ext.models.nmacdr.base import USERS_AT_ONCE
from recbole_ext.models.nmacdr.bridge import SecondLayer, main_axes, shared_bridge, two_layers
from recbole_ext.models.nmacdr.enhancement import enhance, latest
from recbole_ext.models.nmacdr.habits import HABITS
from recbole_ext.models.nmacdr.head import BridgeHead
from recbole_ext.models.nmacdr.list_encoders import AttentionEncoder, MeanEncoder, MultiHeadEncoder
from recbole_ext.models.nmacdr.mapping import MappingModel, MappingSettings
from recbole_ext.models.nmacdr.neighbours import exact_neighbours, lsh_neighbours
from recbole_ext.models.nmacdr.serving import BridgeHeadScorer, NMACDRScorer
from recbole_ext.models.ranking_head import HeadSettings
from recbole_ext.models.serving import NEW_USER, History

from recbole.config import Config
from recbole.data.interaction import Interaction

# Up to this many source users, `auto` searches exactly, which is faster there.
_MOST_USERS_FOR_EXACT_SEARCH = 200_000


class NMACDRSettings(MappingSettings, HeadSettings):
    n_neighbours: Annotated[int, Field(ge=0, le=1000)]
    neighbour_search: Literal["auto", "lsh", "exact"]
    history_length: Annotated[int, Field(ge=1, le=1000)]
    liked_only: bool
    encoder: Literal["multi_head", "attention", "mean"]
    n_heads: PositiveInt
    inner_size: PositiveInt
    bridge_layers: Annotated[int, Field(ge=1, le=2)]
    read_ratings: bool
    mark_borrowed: bool
    leave_one_out: bool
    absolute_error_weight: NonNegativeFloat
    list_neighbours: Annotated[int, Field(ge=1, le=5000)]

    @field_validator("n_heads")
    @classmethod
    def _divides_the_width(cls, heads: int, others: ValidationInfo) -> int:
        size = others.data.get("embedding_size", heads)
        if others.data.get("encoder") == "multi_head" and size % heads:
            raise ValueError(f"a divisor of embedding_size, which is {size}")
        return heads


class NMACDR(MappingModel, HeadedModel):
    """A bridge between domains for each user, made from a history that the user's neighbours fill up.

        T = encoder(Z)        W_u = meta(T)        r = (W_u u_s) . v_t

    Z has the source vectors of the user's items, and then of those that the neighbours lend. With two
    `bridge_layers`, W_u u_s passes through a `SecondLayer`. `BridgeHead` makes the lists.
    """

    settings_class = NMACDRSettings
    settings: NMACDRSettings
    scorer_class = NMACDRScorer
    head_scorer_class = BridgeHeadScorer
    head: BridgeHead | None
    histories: Tensor
    own_ratings: Tensor
    is_own: Tensor

    def __init__(self, config: Config, dataset: CrossDomainDataset) -> None:
        super().__init__(config, dataset)
        settings, size, self.seed = self.settings, self.settings.embedding_size, config["seed"]
        users, items = self.source_rows.ids
        own_items, own_ratings = self.own_lists(users, items, self.source_rows.targets, self.n_users)
        self.register_buffer("histories", own_items)
        self.register_buffer("own_ratings", own_ratings, persistent=False)
        self.register_buffer("is_own", own_items > 0, persistent=False)

        self.details = nn.Linear(3, size, bias=False)
        self.encoder: MeanEncoder | AttentionEncoder = MeanEncoder()
        if settings.encoder == "multi_head":
            self.encoder = MultiHeadEncoder(size, settings.n_heads, settings.inner_size)
        elif settings.encoder == "attention":
            self.encoder = AttentionEncoder(size)
        self.register_buffer("linear", torch.zeros(size + 2 * settings.biases, self.source_vectors.shape[1]))
        sizes = size, settings.hidden_size, self.linear.numel()
        self.meta: Any = two_layers(sizes, nn.ReLU(), settings.linear_start)
        self.second_layer: nn.Module = nn.Identity()
        if settings.bridge_layers == 2:
            self.second_layer = SecondLayer(len(self.linear), adds_input=settings.linear_start)
        self.add_head(dataset, lambda: BridgeHead(config, dataset, settings))
        if self.head is not None and settings.n_neighbours and not isinstance(dataset, StoredDataset):
            self.head.index_the_source()

    def predict(self, interaction: Interaction) -> Tensor:
        head = self.ranking_head
        return super().predict(interaction) if head is None else head.predict(interaction)

    def own_lists(self, users: Tensor, items: Tensor, ratings: Tensor, user_count: int) -> Pair:
        """Each user's latest source items, and their ratings."""
        length = self.settings.history_length
        if self.settings.liked_only:
            # The margin keeps a rating at the middle of the scale out, however it was rounded.
            liked = ratings > torch.lerp(*self.source_rows.targets.aminmax(), 0.501)
            users, items, ratings = users[liked], items[liked], ratings[liked]
        return latest(users, items.int(), user_count, length), latest(users, ratings, user_count, length)

    def embed(self, users: Tensor) -> Tensor:
        """Return Z, the vectors of the items in each user's list."""
        items, settings = self.source.tables[ITEM][self.histories[users]], self.settings
        details = (
            items[..., 0] * settings.biases,
            self.own_ratings[users] * settings.read_ratings,
            ~self.is_own[users] * float(settings.mark_borrowed),
        )
        return items[..., 1:] + self.details(torch.stack(details, dim=2))

    def forward(self, users: Tensor) -> Tensor:
        """Return W_u u_s, each user's vector in the target domain."""
        preferences = self.encoder(self.embed(users), self.histories[users] > 0)
        bridges = self.linear + self.meta(preferences).view(-1, *self.linear.shape)
        return self.second_layer((bridges * self.source_vectors[users].unsqueeze(1)).sum(dim=2))

    def score(self, bridged: Tensor, items: Tensor) -> Tensor:
        """`items` are rows of the target's table."""
        return items[:, 0] * self.settings.biases + (bridged * self.with_constant(items)).sum(dim=1)

    def transfer(self, ids: Pair) -> Tensor:
        users, places = ids[USER].unique(return_inverse=True)
        bridged = torch.cat([self(some) for some in users.split(USERS_AT_ONCE)])
        return self.score(bridged[places], self.target.tables[ITEM][ids[ITEM]])

    def transferred(self, users: Tensor) -> Tensor:
        coefficients = nn.functional.pad(self(users), (0 if self.settings.biases else 2, 0))
        coefficients[:, 1] += self.settings.biases
        return coefficients

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        """The loss on all the target ratings of the users that the batch names."""
        users = interaction[self.USER_ID].unique()
        owners, rows = self.target_rows.rows_of(USER, users)
        predictions = self.score(self(users).index_select(0, owners), self._items_of_rows[rows])
        errors = predictions - self.target_rows.targets[rows]
        return (errors.square() + self.settings.absolute_error_weight * errors.abs()).mean()

    def fold_in(self, history: History) -> None:
        super().fold_in(history)
        items, new = history.items, torch.tensor([NEW_USER])
        listed, ratings = self.own_lists(torch.zeros_like(items), items, self.source_targets(history), 1)
        self.own_ratings[NEW_USER], self.is_own[NEW_USER] = ratings[0], listed[0] > 0
        if self.settings.n_neighbours:
            near = exact_neighbours(self.source.tables[USER][:, 1:], new, self.settings.n_neighbours)[0]
            near = near[near >= 0]
            # A small world of the new user, who is user 0, and the neighbours.
            owners, rows = self.source_rows.rows_of(USER, near)
            raters = torch.cat([torch.zeros_like(items), 1 + owners])
            rated = torch.cat([items, self.source_rows.ids[ITEM, rows]])
            lists = nn.functional.pad(listed, (0, 0, 0, len(near)))
            listed = enhance(lists, new, 1 + torch.arange(len(near)).unsqueeze(0), (raters, rated))
        self.histories[NEW_USER] = listed[0]

    def weight_of(self, batch: Interaction) -> int:
        """How many terms its loss is the mean of."""
        return int(self.target_rows.counts(USER)[batch[self.USER_ID]].sum())

    @cached_property
    def _items_of_rows(self) -> Tensor:
        return self.target.items_of_rows(self.settings.leave_one_out)

    def start(self) -> None:
        super().start()
        self.__dict__.pop("_items_of_rows", None)
        if self.settings.n_neighbours:
            self._borrow_from_neighbours()
        if self.settings.linear_start:
            self._solve_shared_bridge()
        elif isinstance(self.second_layer, SecondLayer):
            self.second_layer.start_at(self.with_constant(self.target.tables[USER][self.shared_users()]))

    def _solve_shared_bridge(self) -> None:
        users, settings = self.shared_users(), self.settings
        owners, rows = self.target_rows.rows_of(USER, users)
        items = self._items_of_rows[rows]
        unexplained = self.target_rows.targets[rows] - items[:, 0] * settings.biases
        biases, habits = 2 * settings.biases, HABITS * settings.rating_habits
        of_biases, of_habits = items.new_ones(biases).diag(), items.new_ones(habits).diag()
        of_users = torch.block_diag(of_biases, main_axes(self.source.tables[USER][:, 1:]), of_habits)
        of_items = torch.block_diag(of_biases, main_axes(self.target.tables[ITEM][:, 1:]))
        # Biases carry over surely, habits perhaps, and vectors only where the data are dense.
        groups = users.new_full((of_items.shape[1], of_users.shape[1]), 2)
        groups[:biases, :biases], groups[:biases, groups.shape[1] - habits :] = 0, 1
        sources, items = self.source_vectors[users] @ of_users, self.with_constant(items) @ of_items
        bridge = shared_bridge(sources, owners, items, unexplained, groups, settings.absolute_error_weight)
        self.linear.copy_(of_items @ bridge @ of_users.T)

    def _borrow_from_neighbours(self) -> None:
        in_source = self.source_rows.counts(USER) > 0
        # Users of the source alone are included: they are the ones to recommend to.
        short = (in_source & ~self.is_own[:, -1]).nonzero().squeeze(1)
        vectors = self.source.tables[USER][:, 1:]
        k, search = self.settings.n_neighbours, self.settings.neighbour_search
        if search == "exact" or (search == "auto" and in_source.sum() <= _MOST_USERS_FOR_EXACT_SEARCH):
            neighbours = exact_neighbours(vectors, short, k)
        else:
            neighbours = lsh_neighbours(vectors, short, k, self.seed)
        self.histories.copy_(enhance(self.histories, short, neighbours, self.source_rows.ids))


class PTUPCDR(NMACDR):
    """A bridge for each user, made by simple attention over the items that the user liked."""
