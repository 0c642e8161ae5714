"""Each function checks one promise, and raises BrokenPromise with what to look at if the model breaks it."""

import math
import shutil
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.common.settings import EACH_EVENT
from recbole_ext.contract.case import Case
from recbole_ext.data.loaders.sampling import is_sampled
from recbole_ext.inference.recommender import load
from recbole_ext.models.base import Model
from recbole_ext.models.rating_model import RatingBase
from recbole_ext.models.window_model import WindowModel
from recbole_ext.protocols.registry import protocol_of
from recbole_ext.training.run import Run

from recbole.data.interaction import Interaction
from recbole.utils import ModelType

Check = Callable[[Case], None]

# Each check, and whether it applies to a case.
PROMISES: dict[Check, Callable[[Case], bool]] = {}


class BrokenPromise(AssertionError):
    pass


def promise(applies: Callable[[Case], bool] = lambda case: True) -> Callable[[Check], Check]:
    def add(check: Check) -> Check:
        PROMISES[check] = applies
        return check

    return add


def _demand(holds: Any, otherwise: str) -> None:
    if not holds:
        raise BrokenPromise(otherwise)


def _predicts_ratings(case: Case) -> bool:
    return case.predicts_ratings


def _ranks_next_item(case: Case) -> bool:
    return not case.predicts_ratings and case.config["eval_args"]["split"] == {"LS": "valid_and_test"}


def _reads_histories(case: Case) -> bool:
    return case.model.type == ModelType.SEQUENTIAL and _ranks_next_item(case)


def _close(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first.float(), second.float(), rtol=1e-4, atol=1e-5)


def _same_state(first: Run, second: Run) -> bool:
    mine, theirs = first.model.state_dict(), second.model.state_dict()
    return mine.keys() == theirs.keys() and all(torch.equal(mine[key], theirs[key]) for key in mine)


def _test_rows(run: Run) -> Interaction:
    return run.test.dataset[:].to(run.config["device"])


@torch.no_grad()
def _scores(run: Run, rows: Interaction | None = None) -> Tensor:
    """What the model makes of each row's item."""
    rows, model = _test_rows(run) if rows is None else rows, run.model.eval()
    try:
        return getattr(model, "predict_ratings", model.predict)(rows)
    except NotImplementedError:
        return model.full_sort_predict(rows).view(len(rows), -1)[torch.arange(len(rows)), rows["item_id"]]


def _junk(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(rating=99.0, review="junk word1")


def _of_the_last_fold(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, sep="\t")
    return table[table["fold"] == table["fold"].max()] if "fold" in table else table


@promise()
def its_saved_model_reproduces_the_test_and_recommends(case: Case) -> None:
    out = case.folder / "out"
    run = case.fit(results_dir=str(out))
    _demand(all(map(math.isfinite, (run.evaluate() or {}).values())), "A test metric is not finite.")
    run.save()
    _demand((out / "model").is_dir(), f"The run left no saved model. {' '.join(case.warnings[-1:])}")
    # It needs nothing but its own folder.
    shutil.rmtree(case.folder / "dataset")
    loaded, protocol = load(shutil.move(out / "model", case.folder / "moved")), run.config["protocol"]
    if (out / "predictions.tsv").is_file():
        table = _of_the_last_fold(out / "predictions.tsv")
        _demand(
            np.allclose(loaded.predict(table), table["prediction"], atol=1e-5), "It predicts other ratings."
        )
    is_sample = protocol_of(run.config).negatives or is_sampled(run.config["eval_args"])
    if (out / "ranks.tsv").is_file() and not is_sample and run.config["targets"] != EACH_EVENT:
        lists = loaded.recommend(k=99, as_tested=True, exclude_seen=None if protocol else False)
        order = "relevance" if "relevance" in lists else "score"
        lists["is_tied"] = lists.duplicated(["user_id", order], keep=False)
        lists["first_of_tie"] = lists.groupby(["user_id", order])["rank"].transform("min")
        ranks = _of_the_last_fold(out / "ranks.tsv").merge(lists, "left", ["user_id", "item_id"])
        # The test counts a tie against the target.
        agrees = (ranks.rank_x == ranks.rank_y) | (
            ranks.is_tied.eq(True) & (ranks.rank_x >= ranks.first_of_tie)
        )
        _demand(agrees.all(), "Its lists have other ranks than the test.")
    best = loaded.recommend(["u1", "u2"], k=5, exclude_seen=True)
    _demand(
        len(best) == 10 and best.merge(case.rows, on=["user_id", "item_id"]).empty, "Its lists are wrong."
    )
    folds_in = getattr(case.model, "fold_in", RatingBase.fold_in) is not RatingBase.fold_in
    if folds_in or case.model.type == ModelType.SEQUENTIAL:
        new = loaded.recommend(history=case.rows[case.rows.user_id == "u1"].assign(user_id="new"), k=5)
        _demand(new["score"].notna().sum() == 5, "It gives a new user no whole list.")
        again = loaded.recommend(["u1", "u2"], k=5, exclude_seen=True)
        _demand(again.equals(best), "A new user changes the lists of others.")


@promise()
def a_score_does_not_depend_on_the_batch(case: Case) -> None:
    run = case.fit()
    rows = _test_rows(run)
    alone = torch.cat([_scores(run, rows[row : row + 1]).view(1) for row in range(len(rows))])
    _demand(
        _close(alone, _scores(run, rows)), "A row scores differently alone. Is dropout on, or are rows mixed?"
    )


@promise(lambda case: issubclass(case.model, Model) or case.model.type != ModelType.CONTEXT)
def predict_agrees_with_full_sort_predict(case: Case) -> None:
    run = case.fit()
    rows = _test_rows(run)[:20]
    if getattr(run.model, "_context", None):
        rows = run.model._context.without_row_fields(rows)
    with torch.no_grad(), suppress(NotImplementedError):
        of_all = run.model.full_sort_predict(rows).view(len(rows), run.dataset.item_num)
        own = of_all[torch.arange(len(rows)), rows["item_id"]]
        _demand(_close(own, run.model.predict(rows)), "They give one pair different scores.")


@promise()
def the_same_seed_gives_the_same_model(case: Case) -> None:
    first, again = case.fit(seed=1), case.fit(seed=1)
    _demand(
        _same_state(first, again), "Two runs differ. Draw random numbers from torch, numpy.random or random."
    )


@promise(lambda case: case.model.type != ModelType.TRADITIONAL)
def resuming_equals_not_stopping(case: Case) -> None:
    # With no validation, the checkpoint is of the last epoch.
    unbroken, stopped = case.fit(epochs=6, eval_step=0), case.fit(epochs=3, eval_step=0)
    resumed = case.fit(epochs=6, eval_step=0, resume=stopped.trainer.saved_model_file)
    _demand(
        _same_state(resumed, unbroken),
        "The weights differ. Keep all training state in parameters or buffers.",
    )


@promise(_predicts_ratings)
def held_out_ratings_change_nothing_learnt(case: Case) -> None:
    train, valid, test = case.parts()
    late_valid, late_test = (_junk(rows).assign(timestamp=rows.timestamp * 1000) for rows in (valid, test))
    runs = [case.fit(**case.write_parts(train, valid, rows)) for rows in (test, late_test)]
    _demand(_same_state(*runs), "Junk in the test rows changes the weights. Read only the training rows.")
    # Validation rows may choose the epoch and the settings, so here they are given no say.
    runs = [
        case.prepare(**case.write_parts(train, *parts)) for parts in ((valid, test), (late_valid, late_test))
    ]
    for run in runs:
        run.trainer.fit(run.train, verbose=False)
    _demand(
        _same_state(*runs), "Junk in the validation rows changes the weights. Read only the training rows."
    )


@promise(_predicts_ratings)
def a_test_rating_reaches_no_prediction(case: Case) -> None:
    train, valid, test = case.parts()
    plain, junk = (_scores(case.fit(**case.write_parts(train, valid, rows))) for rows in (test, _junk(test)))
    _demand(torch.equal(plain, junk), "predict reads the row's own rating, label or review.")


@promise(_predicts_ratings)
def users_and_items_with_no_training_rows_get_finite_predictions(case: Case) -> None:
    train, valid, test = case.parts()
    cold = pd.DataFrame(
        {"user_id": ["new", test.user_id.iloc[0], "new"], "item_id": [test.item_id.iloc[0], "new", "new"]}
    )
    cold = cold.assign(rating=3.0, timestamp=case.rows.timestamp.max(), review="")
    scores = _scores(case.fit(**case.write_parts(train, valid, cold)))
    _demand(scores.isfinite().all(), "Some are NaN or infinite. Is there a division by a count of 0?")


@promise(_ranks_next_item)
def held_out_events_change_nothing_learnt(case: Case) -> None:
    # The held-out events come last in the file, so that other items there leave the numbering alone.
    rows = case.rows.sort_values("timestamp")
    held_out, runs = rows.groupby("user_id").tail(2), []
    junk = held_out.assign(item_id=held_out.item_id[::-1].to_numpy(), timestamp=held_out.timestamp * 1000)
    for tail in (held_out, junk):
        case.write(pd.concat([rows.drop(held_out.index), tail]))
        runs.append(run := case.prepare())
        run.trainer.fit(run.train, verbose=False)
    _demand(
        _same_state(*runs), "Junk in the held-out events changes the weights. Read only the training rows."
    )


@promise(_reads_histories)
def neither_padding_nor_the_target_reaches_a_score(case: Case) -> None:
    run = case.fit(epochs=1)
    rows, model = run.train.dataset[:200].to(run.config["device"]), run.model
    with torch.no_grad(), suppress(NotImplementedError):
        # Some of RecBole's models write into their rows.
        scores = model.full_sort_predict(deepcopy(rows))
        # RecBole's models may tell padding by its item number.
        if isinstance(model, Model):
            padding = rows["item_id_list"] == 0
            rows["item_id_list"][padding], rows["timestamp_list"][padding] = 7, 1e9
        rows["item_id"] = rows["item_id"].flip(0)
        # A model may say that it reads when the next item is asked for.
        if not getattr(model, "reads_request_time", False):
            rows["timestamp"] = rows["timestamp"] * 1000
        _demand(
            _close(model.full_sort_predict(rows), scores),
            "The scores read the padding or the row's own target.",
        )


@promise(lambda case: bool(case.config["all_positions"]))
def a_state_does_not_see_later_positions(case: Case) -> None:
    run = case.fit(epochs=1)
    model: WindowModel = run.model
    rows = _test_rows(run)
    items, times = rows["item_id_list"][:, :5].clone(), rows["timestamp_list"][:, :5].clone()
    with torch.no_grad():
        before = model.encode(items, times)[:, :2].clone()
        items[:, 2:], times[:, 2:] = items[:, 2:].roll(1, 0), times[:, 2:] + 1e6
        after = model.encode(items, times)[:, :2]
    _demand(
        _close(before, after), "encode lets a position read later ones, and so its own target. Mask them."
    )


@promise(_reads_histories)
def equal_times_short_histories_and_unseen_items_get_finite_scores(case: Case) -> None:
    short = pd.DataFrame(
        {"user_id": list("abbccc"), "item_id": ["i1", "i1", "i2", "i1", "i2", "new"], "rating": 3.0}
    )
    case.write(pd.concat([case.rows, short]).assign(timestamp=0))
    run = case.fit()
    for rows in (run.train.dataset[:].to(run.config["device"]), _test_rows(run)):
        _demand(
            _scores(run, rows).isfinite().all(),
            "Some are NaN or infinite. Is there a division by a gap of 0?",
        )
