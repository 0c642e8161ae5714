"""Export RecBole's models as item weights or embeddings.

Their constructors would solve them again on every load, and could not read a new history.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_ext.data.datasets.rating import AFTER_VALIDATION
from recbole_ext.models.serving import NEW_USER, Additions, Earlier, Scorer
from recbole_ext.ranking import links
from recbole_ext.ranking.solved import Solved
from recbole_ext.runtime.forms import condensed as forms
from recbole_ext.runtime.forms.base import Part

from recbole.data.interaction import Interaction
from recbole.model.general_recommender import BPR, EASE, ItemKNN, Pop, SLIMElastic

# The column in which a new user's row has the history.
_PICKS = "picks_of_new_user"
_PAIRS_AT_ONCE = 2**22
_LINKS_COMPARED = 200


class PicksScorer(Scorer):
    """For a model that reads a history as a row of counts."""

    @cached_property
    def _trained(self) -> sparse.csr_array:
        return self.picks(self.dataset.inter_feat)

    @cached_property
    def known(self) -> sparse.csr_array:
        return self.picks(self.dataset.events)

    def picks_of(self, rows: Interaction) -> sparse.csr_array:
        """RecBole tests these models on the training rows alone."""
        if _PICKS in rows:
            return sparse.csr_array(rows[_PICKS].numpy())
        picks = self._trained if AFTER_VALIDATION in rows else self.known
        return picks[rows[self.dataset.uid_field].numpy()]

    @contextmanager
    def new_user(self, events: Interaction, reviews: list[str]) -> Iterator[Interaction]:
        picks = events[self.dataset.iid_field].bincount(minlength=self.dataset.item_num).float()
        yield Interaction({self.dataset.uid_field: torch.tensor([NEW_USER]), _PICKS: picks.unsqueeze(0)})

    def predict(self, rows: Interaction) -> Tensor:
        scores, items = torch.empty(len(rows)), rows[self.dataset.iid_field]
        users, places = rows[self.dataset.uid_field].unique(return_inverse=True)
        for some in torch.arange(len(users)).split(max(1, _PAIRS_AT_ONCE // self.dataset.item_num)):
            own = torch.isin(places, some)
            found = self.full_sort(Scorer.rows(self, users[some], some, AFTER_VALIDATION in rows))
            scores[own] = found[places[own] - some[0], items[own]]
        return scores


class LinkScorer(PicksScorer):
    @property
    def ranks_by_vectors(self) -> bool:
        return False

    def full_sort(self, rows: Interaction) -> Tensor:
        return torch.from_numpy(forms.linked_scores(self.picks_of(rows), self.model.arrays["links"]))

    def compiled_lists(self, earlier: Earlier | None) -> Part:
        return Part.of(forms.Links, {}, {})

    def item_space(self) -> sparse.csr_array:
        table = self.model.arrays["links"].T
        parts = (sparse.csr_array(table[start : start + 1000]) for start in range(0, table.shape[0], 1000))
        strongest = [links.strongest(part, _LINKS_COMPARED) for part in parts]
        return links.as_space(sparse.vstack(strongest, "csr"))


class VectorScorer(PicksScorer):
    def item_vectors(self) -> Tensor:
        return torch.from_numpy(self.model.arrays["items"])

    def user_vectors(self, rows: Interaction) -> Tensor:
        if _PICKS in rows:
            return torch.from_numpy(self.model.estimate(self.picks_of(rows)))
        return torch.from_numpy(self.model.arrays["users"])[rows[self.dataset.uid_field]]

    def full_sort(self, rows: Interaction) -> Tensor:
        return self.user_vectors(rows) @ self.item_vectors().T

    def compiled_lists(self, earlier: Earlier | None) -> Part:
        return Part.of(forms.Vectors, {}, {"is_untrained": self.untrained_users.numpy()})

    def item_space(self) -> Tensor | sparse.csr_array:
        return self.item_vectors() if self.ranks_by_vectors else super().item_space()

    @property
    def ranks_by_vectors(self) -> bool:
        # Pop has one number for each item.
        return bool(self.model.arrays["items"].shape[1] > 1)

    def settle(self) -> None:
        arrays, users = self.model.arrays, self.untrained_users.numpy()
        arrays["users"] = arrays["users"].copy()
        arrays["users"][users] = self.model.estimate(self.known[np.flatnonzero(users)])

    def with_users(self, count: int) -> dict[str, Tensor]:
        nothing = sparse.csr_array((count, self.dataset.item_num), dtype=np.float32)
        users = np.vstack([self.model.arrays["users"], self.model.estimate(nothing)])
        return {"users": torch.from_numpy(users)}

    def absorb(self, added: Additions) -> None:
        """A vector moves by as much as the new events move its estimate."""
        before = added.before.picks(added.before.dataset.events)
        before.resize(self.known.shape)
        trained = sparse.diags_array((~self.unscored_items).float().numpy())
        users, estimate = added.users.numpy(), self.model.estimate
        now, then = estimate(self.known[users] @ trained), estimate(before[users] @ trained)
        self.model.arrays["users"][users] += now - then


class Links(Solved):
    """score = (the history's counts) . links"""

    scorer_class = LinkScorer

    def after(self, picks: sparse.csr_array, users: np.ndarray, trained: sparse.csr_array) -> np.ndarray:
        """[row, item]: the scores of `users` whose histories are now `picks`."""
        return forms.linked_scores(picks, self.arrays["links"])


class Vectors(Solved):
    """score = user . item. A ridge regression from histories to the trained vectors estimates a new one."""

    scorer_class = VectorScorer

    def estimate(self, picks: sparse.csr_array) -> np.ndarray:
        return forms.estimated_vectors(picks, self.arrays)

    def after(self, picks: sparse.csr_array, users: np.ndarray, trained: sparse.csr_array) -> np.ndarray:
        """As in `Links`. A trained vector moves by as much as its estimate does."""
        picks, before = links.scaled(picks, columns=trained.sum(axis=0) > 0), trained[users]
        picks.eliminate_zeros()
        own = (self.arrays["users"][users] - self.estimate(before)) * (np.diff(before.indptr) > 0)[:, None]
        return (own + self.estimate(picks)) @ self.arrays["items"].T

    def regress(self, picks: sparse.csr_array) -> None:
        trained = np.flatnonzero(np.diff(picks.indptr))
        features = forms.history_features(picks[trained], self.arrays["items"]).astype(float)
        users, gram = self.arrays["users"][trained], features.T @ features
        ridge = np.diag([*(1e-3 * gram.diagonal()[:-1] + 1e-12), 0])
        self.arrays["regression"] = np.linalg.solve(gram + ridge, features.T @ users)


FORMS = {form.__name__: form for form in (Links, Vectors)}


@torch.no_grad()
def of(model: Any, train: Any) -> Links | Vectors | None:
    """None for a model that has no such form."""
    if isinstance(model, EASE | SLIMElastic | ItemKNN) and getattr(model, "method", "item") == "item":
        table, linked = model.w if isinstance(model, ItemKNN) else model.item_similarity, Links()
        as_array = sparse.csr_array if sparse.issparse(table) else np.asarray
        linked.arrays["links"] = as_array(table, dtype="f4")
        return linked
    if isinstance(model, Pop):
        tables = torch.ones(train.user_num, 1), model.item_cnt / model.item_cnt.max().clamp(min=1)
    elif isinstance(model, BPR):
        tables = model.user_embedding.weight, model.item_embedding.weight
    elif hasattr(model, "restore_user_e"):
        # The graph models keep their propagated vectors when they rank.
        model.restore_user_e = None
        model.eval().full_sort_predict(Interaction({model.USER_ID: torch.tensor([0], device=model.device)}))
        items = model.restore_item_e if hasattr(model, "restore_item_e") else model.restore_entity_e
        tables = model.restore_user_e, items[: train.item_num]
    else:
        return None
    vectors = Vectors()
    for name, table in zip(("users", "items"), tables, strict=True):
        vectors.arrays[name] = table.detach().float().cpu().numpy()
    vectors.regress(sparse.csr_array(train.inter_matrix("csr"), dtype=np.float32))
    return vectors
