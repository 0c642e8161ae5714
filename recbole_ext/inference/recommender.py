"""A saved model, ready to be asked."""

import time
from collections.abc import Mapping
from functools import cached_property
from logging import getLogger
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch
import torch

from recbole_ext.common.errors import SettingError
from recbole_ext.common.settings import excludes_seen
from recbole_ext.data.datasets.passed_over import PassedOver
from recbole_ext.data.ids import listed_ids
from recbole_ext.data.sources.options import OF_A_CONVERSION_ALONE, ValueOptions
from recbole_ext.data.sources.values import as_text
from recbole_ext.inference import export, removing, saving
from recbole_ext.inference.explanation import Explanation
from recbole_ext.inference.lists import RecommendOptions, TopKRanker
from recbole_ext.inference.pairs import Pairs
from recbole_ext.inference.saving import Origin
from recbole_ext.inference.settling import settled
from recbole_ext.inference.similar import Likeness
from recbole_ext.inference.updating import Counts, updated
from recbole_ext.models.blend.choice import has_blend, label_of
from recbole_ext.models.rating_model import RatingModel
from recbole_ext.models.recbole_serving import scorer_for
from recbole_ext.models.serving import Scorer
from recbole_ext.runtime.filters import Filters
from recbole_ext.runtime.run_options import stored_options
from recbole_ext.training import model_folder, saved_model
from recbole_ext.training.answers import check_answers
from recbole_ext.training.model_folder import Contents
from recbole_ext.training.results import SUMMARY, is_tested

_UNTESTED = {"refit": "refitted on every row", "update": "updated"}


def load(path: str | Path) -> "Recommender":
    """Open a saved model on the CPU, without the data that it was trained on.

    Args:
        path: The folder `model` in a run's `results_dir`, or a folder that `save` wrote.

    Returns:
        The model, ready to predict and to recommend.

    Raises:
        DataError: The folder holds no model, or the model is damaged, edited or from a newer version.
        SettingError: The model is a class of your own, and you have not registered that class.

    Example:
        ```python
        model = recbole_ext.load("out/model")
        print(model.recommend(196, k=5))
        ```
    """
    return Recommender(Path(path).expanduser())


class Recommender:
    """A saved model that predicts, recommends and explains with your own user and item ids.

    You get one from `load`, `refit` or `update`. It never changes, so any number of threads may use it at
    once. It can be pickled.
    """

    # Of the `update` that made it.
    _counts = Counts()

    def __init__(self, folder: Path) -> None:
        contents, model, data = saved_model.restore(folder)
        origin = Origin(model_folder.find(folder).resolve(), frozenset(contents.manifest["updates"]))
        self._open(contents, scorer_for(model, data), origin)
        check_answers(self._scorer, contents, f"The saved model in {folder}")

    def _open(self, contents: Contents, scorer: Scorer, origin: Origin) -> None:
        self._origin = origin
        self._scorer, self._model, self._data = scorer, scorer.model, scorer.dataset
        # The model has the same weights, and they need not be in memory twice.
        self._contents = Contents(contents.manifest, contents.tensors | saved_model.weights_of(scorer.model))
        self._pairs = Pairs(scorer)
        table = contents.manifest["data"]["item_table"]
        config = self._data.config
        self._filters = Filters(scorer.items, table, config["seq_separator"], stored_options(config))
        has_lists = has_blend(config) or getattr(scorer.model, "has_trained_head", False)
        self._warns = isinstance(scorer.model, RatingModel) and not has_lists and config["tested_as"] != "FM"

    @cached_property
    def _as_tested(self) -> TopKRanker:
        return TopKRanker(self._scorer, self._pairs, PassedOver(self._contents.tensors))

    @cached_property
    def _served(self) -> TopKRanker:
        if (scorer := settled(self._scorer, self._contents)) is self._scorer:
            return self._as_tested
        return TopKRanker(scorer, self._pairs, PassedOver(self._contents.tensors))

    def __getstate__(self) -> dict[str, Any]:
        manifest, tensors = saved_model.clone_contiguous(self._contents)
        packed = safetensors.torch.save(tensors)
        return {"manifest": manifest, "tensors": packed, "origin": tuple(self._origin)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        model_folder.check_version(state["manifest"], "The pickled model")
        tensors = safetensors.torch.load(state["tensors"])
        contents = model_folder.current(state["manifest"], tensors, time.time())
        saved_model.check_registered(contents, "The pickled model")
        origin = Origin(*state.get("origin", (None, frozenset())))
        self._open(contents, scorer_for(*saved_model.build(contents)), origin)
        check_answers(self._scorer, contents, "The pickled model")

    def __repr__(self) -> str:
        origin, data = _UNTESTED.get(self._contents.manifest["origin"]), self._data
        note = f", {origin}, with no test score of its own" if origin else ""
        size = f"{len(self.users):,} users and {len(self.items):,} items"
        return f"<{label_of(data.config)} of {size}{note}>"

    @property
    def users(self) -> list[str]:
        """The ids of the users that the model knows, as text."""
        return [user for user in self._scorer.users.raw[1:] if not user.startswith("\0")]

    @property
    def items(self) -> list[str]:
        """The ids of the items that the model knows, as text."""
        return [item for item in self._scorer.items.raw[1:] if not item.startswith("\0")]

    def predict(self, frame: pd.DataFrame) -> pd.Series:
        """Predict the rating of each pair of a user and an item.

        A pair from the run's test part is scored as it was in the test, so its own rating is never read.
        Any other pair is scored after the user's latest event, or at its `timestamp` if it has one.

        Args:
            frame: A table with the columns `user_id` and `item_id`, and optionally `timestamp`.

        Returns:
            Ratings clipped to the rating scale, with the index of `frame`. A model that only ranks gives
                its scores instead.

        Raises:
            DataError: A column is missing, a user or an item is unknown, or a time cannot be read.

        Example:
            ```python
            model.predict(pd.DataFrame({"user_id": [196, 22], "item_id": [50, 1]}))
            ```
        """
        predictions = torch.empty(len(frame) if isinstance(frame, pd.DataFrame) else 0)
        for places, rows, scorer in self._pairs.rows_for(frame, self._served.scorer):
            predictions[places] = scorer.predict(rows).float()
        return pd.Series(predictions.double().numpy(), frame.index, name="prediction")

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: pd.DataFrame | None = None,
        history_options: Mapping[str, Any] | None = None,
        exclude_seen: bool | None = None,
        as_tested: bool = False,
        by: str = "relevance",
        items: Any = None,
        exclude: Any = None,
        where: dict[str, Any] | None = None,
        unknown: str = "error",
    ) -> pd.DataFrame:
        """List the best `k` items for known users, or for new users whose history you give.

        Args:
            users: One user id, or several. The default is all users.
            k: The number of items for each user. A list is shorter if fewer items pass the filters.
            history: The events of someone new, in place of `users`. It needs `item_id`, and `rating` if
                the model predicts ratings. `timestamp`, `review` and `user_id` are optional.
            history_options: Options of `convert` for reading `history`, such as `{"date_order": "dmy"}`.
            exclude_seen: Whether to leave out each user's own items. The default is the run's setting.
            as_tested: Whether to ignore the events of the run's test part, as the test did.
            by: `"relevance"` orders by the column `relevance`, and `"rating"` by the column `score`.
            items: The ids of the only items that may be listed.
            exclude: The ids of items that must not be listed.
            where: The values that an item must have in columns of the item table, as in
                `{"genre": ["Drama"], "hidden": {"!=": True}, "price": {">=": 10, "<": 20}}`.
            unknown: What an unknown user gets. `"error"` raises an error, `"skip"` gives no rows, and
                `"popular"` gives the items with the most events.

        Returns:
            A table with `user_id`, `rank`, `item_id`, `score` and `relevance`. It also has `title` if the
                items have titles, and `fallback` with `unknown="popular"`. A model of format 1 gives no
                `relevance`.

        Raises:
            DataError: `history` cannot be read. Or, with `unknown="error"`, a user or an item of
                `history` is unknown.
            SettingError: An argument is not valid, or does not suit the other arguments or this model.

        Example:
            ```python
            model.recommend([196, 22], k=5, where={"class": "Drama"}, unknown="popular")
            ```
        """
        _check_k(k)
        _check_choice("by", by, ("relevance", "rating"))
        _check_choice("unknown", unknown, ("error", "skip", "popular"))
        if history is not None and (users is not None or as_tested):
            raise SettingError("A history stands for someone new. Leave out users and as_tested.")
        if by == "rating" and not self._data.has_ratings:
            raise SettingError(
                "The model was trained without ratings, so it cannot order by them. Leave out by."
            )
        if as_tested and (origin := _UNTESTED.get(self._contents.manifest["origin"])):
            raise SettingError(f"This model was {origin}, so it has no test part. Leave out as_tested.")
        hides = excludes_seen(self._data.config) if exclude_seen is None else exclude_seen
        ranker = self._as_tested if as_tested else self._served
        allowed = self._filters.allowed(items, exclude, where) & ranker.candidates(as_tested)
        options = RecommendOptions(int(k), allowed, hides, as_tested, by == "rating", unknown)
        if history is None:
            lists = ranker.for_users(users, options)
        else:
            lists = ranker.for_newcomers(history, _options(history_options or {}), options)
        if self._warns and by != "rating":
            self._warns = False
            getLogger().warning(
                f"This {self._data.config['model']} model orders its lists by the predicted rating. "
                "Such lists are weak, since a rating says little about what a user will pick. "
                "For better ones, train the model Blend, or set blend=True."
            )
        return lists

    def similar_items(
        self,
        items: Any,
        k: int = 10,
        *,
        exclude: Any = None,
        where: dict[str, Any] | None = None,
        unknown: str = "error",
    ) -> pd.DataFrame:
        """List the `k` items that are most similar to each given item.

        Args:
            items: One item id, or several.
            k: The number of similar items for each given item.
            exclude: The ids of items that must not be listed.
            where: The values that a listed item must have, as in `recommend`.
            unknown: `"error"` raises an error for an unknown item, and `"skip"` gives it no rows.

        Returns:
            A table with `query_id`, `rank`, `item_id` and `score`, which is a cosine. It also has `title`
                if the items have titles.

        Raises:
            DataError: One of `items` is unknown, and `unknown` is `"error"`.
            SettingError: `k`, `where` or `unknown` is not valid.

        Example:
            ```python
            model.similar_items(50, k=3, where={"class": "Comedy"})
            ```
        """
        _check_k(k)
        _check_choice("unknown", unknown, ("error", "skip"))
        ids, wanted = self._scorer.items, listed_ids(items)
        numbers = ids.numbers(wanted) if unknown == "error" else ids.look_up(wanted)[1]
        allowed = self._filters.allowed(None, exclude, where) & self._as_tested.catalogue
        return self._likeness.nearest(numbers[numbers > 0], int(k), allowed)

    @cached_property
    def _likeness(self) -> Likeness:
        return Likeness(self._scorer)

    def update(
        self,
        events: pd.DataFrame | None = None,
        items: pd.DataFrame | None = None,
        users: pd.DataFrame | None = None,
        **options: Any,
    ) -> "Recommender":
        """Make a new model that also knows further events, users and items, without training.

        The events are read as `convert` read the model's data, and pass the run's filters. What the model
        cannot score yet is kept for the next refit, with a warning.

        Args:
            events: A table with `user_id` and `item_id`, and `rating` if the model predicts ratings.
                `timestamp` and `review` are optional. Events that the model already has change nothing.
            items: A table with `item_id`, and any columns of the item table or new ones.
            users: A table with `user_id` and the fields of new users, for a model that reads such fields.
            **options: The options of `from_dataframe`, such as `user_column="customer"`.

        Returns:
            The new model. The model that you called is unchanged.

        Raises:
            DataError: A table lacks a column, or has a value that cannot be read.
            SettingError: You gave neither `events` nor `items`, or an option is not valid.

        Example:
            ```python
            events = pd.DataFrame({"user_id": ["anna"], "item_id": [50], "rating": [5]})
            model.update(events=events).recommend("anna")
            ```
        """
        if events is None and items is None:
            raise SettingError("update was given nothing to add. Give events, items or both.")
        fresh = object.__new__(Recommender)
        reading = _options(options)
        contents, scorer, fresh._counts = updated(self._scorer, self._contents, events, items, users, reading)
        fresh._open(contents, scorer, self._origin._replace(is_updated=True))
        return fresh

    def remove(self, users: Any = None, items: Any = None) -> "Recommender":
        """Make a new model without these users and items, and without training.

        Saving it over a folder also removes them from that folder's kept versions and event store, and no
        refit of that folder brings them back. The shared weights keep what they learnt until a refit.

        Args:
            users: One user id, or several. Their ids, events, fields, reviews and own vectors are erased.
            items: One item id, or several. They are never listed again.

        Returns:
            The new model. The model that you called is unchanged.

        Raises:
            DataError: Neither the model nor its folder knows one of the ids.
            SettingError: You gave neither `users` nor `items`.

        Example:
            ```python
            model.remove(users=[196], items=[50]).save("smaller")
            ```
        """
        contents = removing.without(self._scorer, self._contents, users, items, self._origin.folder)
        fresh = object.__new__(Recommender)
        fresh._open(
            contents, scorer_for(*saved_model.build(contents)), self._origin._replace(is_updated=True)
        )
        return fresh

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Write the model to a folder that `load` can open.

        A model that is already in the folder is replaced as a whole. A `load` at the same moment gets
        either the old model or the new one. Updates that only the folder's model has are kept, unless this
        model is an earlier state of that one and you have not updated it.

        Args:
            path: The folder to write.
            force: Whether to drop the updates that only the folder's model has.

        Raises:
            SettingError: The folder holds a run's `results.json`, or updates of another data set.

        Example:
            ```python
            model.update(events=events).save("tomorrow")
            ```
        """
        folder = Path(path).expanduser()
        if (folder / SUMMARY).is_file():
            raise SettingError(
                f"{folder} holds a run's results, which are not this model's. Choose another folder."
            )
        if self._contents.manifest["origin"] != "run" and is_tested(folder.parent) and folder.name == "model":
            getLogger().warning(
                f"The test scores in {folder.parent} are not those of the model now in {folder}."
            )
        saving.save(folder, self._scorer, self._contents, self._origin, force)

    def export(self, out: str | Path) -> None:
        """Write the users' and the items' vectors, for a search index.

        The dot product of a user's vector and an item's vector is the relevance that `recommend` gives.

        Args:
            out: The folder for `users.parquet` and `items.parquet`. Both files have `id` and `vector`.

        Raises:
            SettingError: The model has no vectors whose dot products give its order.

        Example:
            ```python
            recbole_ext.load("bpr/model").export("vectors")
            ```
        """
        export.export(self._served.scorer, self._served.catalogue, Path(out).expanduser())

    def explain(self, user: Any, item: Any) -> Explanation:
        """Show the attention weights behind a prediction, and what puts the item in the user's list.

        Args:
            user: The id of a known user.
            item: The id of a known item.

        Returns:
            The explanation. You can print it, or save it as a page.

        Raises:
            DataError: The user or the item is unknown.
            SettingError: The model has nothing to explain its scores with.

        Example:
            ```python
            model.explain(196, 50).save("why.html")
            ```
        """
        data = self._data
        frame = pd.DataFrame({"user_id": [user], "item_id": [item]})
        ((_, row, asked),) = self._pairs.rows_for(frame, self._served.scorer)
        with (self._as_tested if asked is self._scorer else self._served).twins.borrowed() as scorer:
            tables, notes, draw = scorer.weights(row)
            score = scorer.predict(row).item()
        about = scorer.items.columns(row[data.iid_field])
        title = about["title"][0] if "title" in about else None
        return Explanation(
            label_of(data.config), as_text(user), about["item_id"][0], title, score, tables, notes, draw
        )


def _options(given: Mapping[str, Any]) -> ValueOptions:
    for key in given.keys() & OF_A_CONVERSION_ALONE:
        raise SettingError(f"The option {key} is for a conversion alone. Leave it out.")
    return ValueOptions.given(dict(given))


def _check_k(k: Any) -> None:
    if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
        raise SettingError(f"k is {k!r}, but must be a whole number from 1 up.")


def _check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise SettingError(f"{name} is {value!r}, but must be {' or '.join(map(repr, choices))}.")
