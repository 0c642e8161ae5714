"""Two domains' settings and files, and the cold-user split."""

import logging
from pathlib import Path

import numpy as np
import pytest
from support import (
    PRESPLIT,
    REPOSITORY,
    fit,
    made_up_items,
    planted_ratings,
    prepare,
    raw_pairs,
    run_python,
    run_with_results,
    with_reviews,
    write_dataset,
    write_parts,
)

from recbole_ext import DataError, SettingError
from recbole_ext.cli import main
from recbole_ext.data.datasets.fingerprint import split_fingerprint

from recbole.quick_start import load_data_and_model

SOURCE = {"protocol": "cold-user", "source_dataset": "other"}


@pytest.fixture(autouse=True)
def domains():
    """u0 to u79 are shared, u80 to u89 are in the target alone, and s80 to s84 in the source alone."""
    target, source = with_reviews(planted_ratings(users=90, each=6)), planted_ratings(85, 20, 5, seed=1)
    source["user_id"] = source.user_id.str.replace(r"u(8\d)", r"s\1", regex=True)
    write_dataset(target)
    write_dataset(source, "other")
    return target, source


def users_of(run):
    return [{user for user, _ in raw_pairs(part.dataset)} for part in (run.train, run.valid, run.test)]


def fingerprint(model="BiasTransfer", dataset="toy", **settings):
    run = prepare(model, dataset, **settings)
    return split_fingerprint([part.dataset for part in (run.train, run.valid, run.test)])


@pytest.mark.parametrize(("share", "counts"), [(0.2, [66, 8, 16]), (0.5, [45, 5, 40]), (0.8, [24, 2, 64])])
def test_shared_users_are_held_out_whole(caplog, share, counts):
    caplog.set_level(logging.INFO)
    run = prepare("Bias", held_out_share=share, **SOURCE)
    users = users_of(run)
    assert [len(part) for part in users] == counts
    assert [len(part.dataset) for part in (run.train, run.valid, run.test)] == [6 * n for n in counts]
    assert {f"u{number}" for number in range(80, 90)} <= users[0]
    assert (run.dataset.user_num, run.dataset.item_num, run.dataset.source.item_num) == (96, 31, 21)
    assert "Source domain other: 85 users, 20 items, 425 ratings from 1 to 5" in caplog.messages
    assert "Users in both domains: 80" in caplog.messages


@pytest.mark.slow
def test_the_split_depends_on_the_seed_but_not_on_the_model_the_file_order_or_the_hash_seed(
    domains, monkeypatch
):
    expected = fingerprint(**SOURCE)
    for rows, name in zip(domains, ("toy", "other"), strict=True):
        write_dataset(rows[::-1], name)
    assert {fingerprint(model, **SOURCE) for model in ("NMACDR", "FM", "Bias")} == {expected}
    assert fingerprint(seed=1, **SOURCE) != expected
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    flags = "--model=BiasTransfer", "--dataset=toy", "--source_dataset=other"
    assert f"Split fingerprint: {expected}" in run_python(REPOSITORY / "run_recbole_ext.py", *flags).stderr


@pytest.mark.parametrize("model", ["TAMMF", "BiasedMF", "HARMF", "FM"])
def test_single_domain_models_run_under_it(model):
    summary, table = run_with_results(model, epochs=1, **SOURCE)
    assert np.isfinite(summary["test"]["rmse"])
    assert table.user_id.nunique() == 16


def test_each_block_has_its_own_files_fields_and_filters(domains):
    target, source = domains
    Path("far/books").mkdir(parents=True)
    columns = {"user_id": "reader:token", "item_id": "book:token", "rating": "stars:float"}
    books = source[list(columns)].assign(rating=source.rating * 2).rename(columns=columns)
    books.to_csv("far/books/books.inter", index=False)
    Path("pair.yaml").write_text("""
model: BiasTransfer
val_interval: {rating: "[2,5]"}
source_domain:
  {dataset: books, data_path: far, field_separator: ",", val_interval: {stars: "[7,10]"},
   USER_ID_FIELD: reader, ITEM_ID_FIELD: book, RATING_FIELD: stars}
target_domain: {dataset: toy, user_inter_num_interval: "[6,inf)"}
""")
    assert main(["run", "--config_files=pair.yaml"]) == 0
    _, _, dataset, *_ = load_data_and_model(str(next(Path("saved").iterdir())))
    assert len(dataset.source) == (source.rating >= 3.5).sum()
    assert len(dataset) == 6 * (target.groupby("user_id").rating.min() >= 2).sum()


def test_one_file_holds_both_domains_only_if_filters_keep_them_apart(domains):
    target, _ = domains
    write_dataset(target.assign(shelf=np.where(target.item_id < "i2", "a", "b")))
    with pytest.raises(DataError, match="30 items are in both"):
        prepare("CMF", source_dataset="toy")
    run = prepare(
        "CMF",
        source_domain={"dataset": "toy", "val_interval": {"shelf": ["a"]}},
        target_domain={"val_interval": {"shelf": ["b"]}, "load_col": {"inter": ["shelf"]}},
    )
    assert len(run.dataset) + len(run.dataset.source) == len(target)


def test_ml_100k_alone_is_split_by_genre_and_says_so(caplog):
    run = fit("BiasTransfer", "ml-100k")
    assert "only a demonstration" in caplog.text
    assert (len(run.dataset), len(run.dataset.source)) == (39_895, 60_105)
    assert run.best_score < fit("Bias", "ml-100k", protocol="cold-user").best_score - 0.01


@pytest.mark.parametrize(
    "change",
    [lambda rows: rows[:-1], lambda rows: rows.assign(rating=3), lambda rows: rows.assign(timestamp=0)],
)
def test_a_checkpoint_is_refused_once_the_source_has_changed(domains, change):
    path = fit("BiasTransfer", **SOURCE).trainer.saved_model_file
    write_dataset(change(domains[1]), "other")
    with pytest.raises(DataError, match="trained on another split"):
        load_data_and_model(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda rows: rows.assign(user_id="x" + rows.user_id),
            r"No user is in both.*'xu\d+', .* like 'u\d+', ",
        ),
        (
            lambda rows: rows[rows.user_id.isin(["u1", "u2"])],
            "Users in both other and toy: 2. That is too few",
        ),
        (lambda rows: rows.drop(columns="rating"), r"other\.inter has no field 'rating'"),
    ],
)
def test_a_source_that_cannot_serve_is_refused(domains, change, message):
    write_dataset(change(domains[1]), "other")
    with pytest.raises(DataError, match=message):
        prepare("NMACDR", **SOURCE)


def test_files_that_share_a_user_are_refused(domains):
    write_parts(domains[0][:400], domains[0][400:450], domains[0][450:])
    with pytest.raises(DataError, match="so this is no cold-user split"):
        prepare("NMACDR", **SOURCE, **PRESPLIT)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"source_dataset": None}, "needs a source domain beside the target 'toy'"),
        ({"source_domain": "other"}, "must be a block"),
        (
            {"source_domain": {"dataset": "books"}},
            "source_dataset is 'other', but source_domain names 'books'",
        ),
        ({"target_domain": {"dataset": "books"}}, "dataset is 'toy', but target_domain names 'books'"),
        ({"source_domain": {"encoding": "utf-9"}}, "encoding is 'utf-9' in source_domain"),
        ({"protocol": "rating"}, "runs only under --protocol=cold-user"),
        ({"held_out_share": 20}, "held_out_share is 20"),
        ({"held_out_share": 0.5, "eval_args": {"split": {"RS": [8, 1, 1]}}}, "Keep one"),
        ({"eval_args": {"group_by": "user"}}, "splits the users at random"),
        ({"n_heads": 3}, "a divisor of embedding_size"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        prepare("NMACDR", **{**SOURCE, **settings})


def test_settings_with_no_effect_get_a_warning(caplog):
    prepare("CMF", source_domain={"dataset": "other", "user_inter_num": 5})
    assert "user_inter_num is ignored in source_domain. Did you mean user_inter_num_interval" in caplog.text
    prepare("Bias", protocol="rating", source_dataset="other")
    assert "source_dataset is read only under --protocol=cold-user" in caplog.text


def test_a_source_makes_it_the_default_and_no_block_is_half_read():
    assert (
        prepare("Bias", source_domain={"dataset": "other", "data_path": Path("dataset")}).config["protocol"]
        == "cold-user"
    )
    with pytest.raises(SettingError, match="target_domain is read only under"):
        prepare("BPR", protocol="top-n", target_domain={"dataset": "toy"})


def test_the_source_reads_an_item_file_only_for_its_filters(domains):
    write_dataset(items := made_up_items(), suffix="item")
    prices = {"load_col": {"item": ["item_id", "price"]}, **SOURCE}
    assert len(fit("FM", epochs=1, numerical_features=["price"], **prices).dataset.source) == 425
    write_dataset(items, "other", "item")
    run = prepare("CMF", val_interval={"price": "[0.3,inf)"}, filter_inter_by_user_or_item=True, **prices)
    assert len(run.dataset.source) == domains[1].item_id.isin(items.item_id[items.price >= 0.3]).sum()


@pytest.mark.parametrize("role", ["source", "target"])
def test_filters_that_empty_a_domain_name_it(role):
    with pytest.raises(DataError, match=f"leave nothing of the {role} domain"):
        prepare("CMF", **SOURCE, **{f"{role}_domain": {"user_inter_num_interval": "[99,inf)"}})


def test_removing_repeats_keeps_the_sources_order(domains):
    write_dataset(domains[1].assign(timestamp=domains[1].index % 2), "other")
    plain, cleaned = (prepare("CMF", rm_dup_inter=keep, **SOURCE).dataset.source for keep in (None, "first"))
    assert raw_pairs(cleaned) == raw_pairs(plain)


def test_files_whose_held_out_users_are_strangers_or_repeated_get_a_warning(domains, caplog):
    rows = domains[0]
    write_parts(
        rows[~rows.user_id.isin(["u1", "u85"])],
        rows[rows.user_id == "u1"],
        rows[rows.user_id.isin(["u1", "u85"])],
    )
    prepare("CMF", **SOURCE, **PRESPLIT)
    assert "Held-out users who have no rating in other: 1." in caplog.messages
    assert "Test users who are also in the validation file: 1." in caplog.messages
