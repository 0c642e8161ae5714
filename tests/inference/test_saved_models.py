import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import (
    PRESPLIT,
    REPOSITORY,
    START,
    histories,
    made_up_items,
    planted_ratings,
    run_with_results,
    with_reviews,
    write_dataset,
    write_parts,
)

from recbole_ext import DataError, SettingError, load
from recbole_ext.cli import main

# Written by the release that introduced each format. Never write them again.
STORED = REPOSITORY / "tests/stored/models-v1"
FIVE = ["TAMMF", "ITFR", "AM_LST", "HARMF", "NMACDR"]


def trained(model, **settings):
    run_with_results(model, **settings)
    return load("out/model")


@pytest.mark.parametrize("name", FIVE)
def test_a_stored_model_answers_as_it_did(name):
    model, expected = load(STORED / name), json.loads((STORED / "answers.json").read_text())[name]
    history = pd.DataFrame({"item_id": ["i1", "i2"], "rating": [5, 2], "timestamp": [START, START + 9]})
    for answer, key in ((model.recommend("u1", 3), "known"), (model.recommend(k=3, history=history), "new")):
        assert dict(zip(answer.item_id, answer.score, strict=True)) == pytest.approx(expected[key], abs=1e-4)


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("model.json", lambda content: content[:-9], "model.json is cut short"),
        ("model.json", lambda content: b"[]", "model.json is cut short or damaged"),
        (
            "model.json",
            lambda content: content.replace(b'"format_version": 1', b'"format_version": 99'),
            "newer",
        ),
        ("*.safetensors", lambda content: content[:-9], "safetensors is missing, cut short"),
        ("*.safetensors", lambda content: content[:-1] + bytes([content[-1] ^ 1]), "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(file, damage, message):
    for path in (STORED / "TAMMF").iterdir():
        Path(path.name).write_bytes(damage(path.read_bytes()) if path.match(file) else path.read_bytes())
    with pytest.raises(DataError, match=message):
        load(".")


def test_ids_are_the_users_own_and_unknown_ones_are_refused(toy, capsys):
    write_dataset(toy.replace({"user_id": {"u1": "196", "u2": "007"}}))
    write_dataset(made_up_items().assign(title="=A title"), suffix="item")
    model = trained("Bias")
    assert model.recommend(196).equals(model.recommend(["196"]))
    assert model.recommend(pd.Series([196.0]), k=99).item_id.nunique() == 30 - 15
    assert model.recommend(7).equals(model.recommend("007"))
    assert model.recommend([]).empty
    for call, message in [
        (lambda: model.recommend("7"), "Unknown user: '7'"),
        (lambda: model.recommend("[PAD]"), "Unknown user"),
        (lambda: model.predict(pd.DataFrame({"user_id": [196], "item_id": ["x"]})), "Unknown item: 'x'"),
        (lambda: model.recommend(history=pd.DataFrame({"item_id": ["x"], "rating": [4]})), "Unknown item"),
        (lambda: model.recommend(history=pd.DataFrame({"item_id": ["i1"]})), "for rating_column"),
        (lambda: model.recommend(history=pd.DataFrame({"item_id": ["i1"], "rating": [80]})), "outside the"),
        (lambda: model.recommend(history=pd.DataFrame({"item_id": ["i1"], "rating": [None]})), "is blank"),
        (lambda: model.recommend(196, k=0), "k is 0"),
        (lambda: model.explain(196, "i1"), "no attention weights"),
    ]:
        with pytest.raises((DataError, SettingError), match=message):
            call()

    assert main(["recommend", "out/model", "--user=007", "--k=2"]) == 0
    assert capsys.readouterr().out.count("=A title") == 2
    Path("new.csv").write_text("My films\nMovie;Stars\ni1;4,5\n")
    assert main(["recommend", "out", "--history=new.csv", "--out=list.csv"]) == 0
    assert list(pd.read_csv("list.csv").title) == ["'=A title"] * 10


@pytest.mark.parametrize("name", ["TAMMF", "AM_LST"])
def test_test_rows_are_history_for_a_recommendation_but_not_as_tested(name, toy):
    def lists(test):
        write_parts(toy[:480], toy[480:540], test)
        model = trained(name, epochs=1, **PRESPLIT)
        return model.recommend(as_tested=True), model.recommend()

    toy = toy.sort_values("timestamp")
    (tested, latest), (tested_again, other) = lists(toy[540:]), lists(toy[540:].assign(rating=1))
    assert tested.equals(tested_again)
    assert not np.allclose(latest.score, other.score, atol=1e-3)


def test_the_list_follows_the_latest_event_of_known_and_new_users():
    write_dataset(histories([(user + np.arange(8)) % 20 for user in range(40)]))
    small = {"MAX_ITEM_LIST_LENGTH": 3, "hidden_size": 16, "hidden_dropout_prob": 0.1}
    model = trained("ITFR", protocol="next-item", epochs=12, eval_step=0, learning_rate=0.02, **small)
    assert model.recommend("u0", 1).item_id[0] == "i8"
    assert model.recommend("u0", 1, as_tested=True).item_id[0] == "i7"
    unordered = pd.DataFrame(
        {"item_id": ["i13", "i11", "i12"], "rating": 4, "date": ["2024-01-03", "2024-01-01", "2024-01-02"]}
    )
    assert model.recommend(history=unordered, k=1).item_id[0] == "i14"
    then = pd.DataFrame({"user_id": "u0", "item_id": ["i3", "i8"], "timestamp": START + 4 * 60})
    assert model.predict(then).idxmax() == 0
    assert model.predict(then.drop(columns="timestamp")).idxmax() == 1


@pytest.mark.parametrize("name", ["TAMMF", "AM_LST", "HARMF", "PMF"])
def test_a_newcomers_list_follows_the_newcomers_taste(name):
    rows = with_reviews(planted_ratings(users=110, items=40, each=25, taste=1, bias=0))
    is_new = rows.user_id.str[1:].astype(int) >= 100
    write_dataset(rows[~is_new])
    model = trained(name, epochs=1 if name == "HARMF" else 4, embedding_size=4, learning_rate=0.03)
    shown = rows[is_new].groupby("user_id").head(15)
    scores = model.recommend(history=shown, k=40).merge(rows, on=["user_id", "item_id"])
    assert len(scores) == 100
    if name != "AM_LST":
        assert scores.score.corr(scores.rating) > 0.7
    else:
        # It ranks by what comes next, which these data leave to chance.
        flipped = model.recommend(history=shown.assign(rating=6 - shown.rating), k=40)
        assert not np.allclose(flipped.score, model.recommend(history=shown, k=40).score, atol=1e-3)


@pytest.mark.parametrize("name", ["NMACDR", "EMCDR", "CMF", "BiasTransfer"])
def test_a_source_history_gives_what_its_cold_user_gets(name):
    rows = planted_ratings(users=60, items=40, each=24, taste=0.6)
    in_source = rows.item_id.str[1:].astype(int) < 20
    write_dataset(rows[in_source], "other")
    write_dataset(rows[~in_source])
    lambdas = [2] * (2 if name == "BiasTransfer" else 4)
    settings = (
        {"lambdas": lambdas} if name == "CMF" else {"source_lambdas": lambdas, "target_lambdas": lambdas}
    )
    _, table = run_with_results(name, source_dataset="other", epochs=3, embedding_size=2, **settings)
    model = load("out")
    scores = model.recommend(history=rows[in_source & rows.user_id.isin(table.user_id)], k=20).merge(table)
    assert len(scores) == len(table)
    assert (scores.score.clip(1, 5) - scores.prediction).abs().mean() < 0.02


@pytest.mark.parametrize("name", FIVE)
def test_an_explanation_is_of_the_prediction_and_keeps_text_as_text(name, capsys):
    model = load(STORED / name)
    explanation = model.explain("u1", "i3")
    assert explanation.score == model.predict(pd.DataFrame({"user_id": ["u1"], "item_id": ["i3"]}))[0]
    first = next(iter(explanation.tables.values())).filter(regex="weight$")
    assert len(first) > 1
    assert (first >= 0).all(axis=None)
    assert first.sum().between(1e-6 if name == "TAMMF" else 0.999, 1.001).all()
    for ending in ("html", "csv", "tex", "json"):
        assert main(["explain", str(STORED / name), "--user=u1", "--item=i3", f"--out=why.{ending}"]) == 0
    assert f"{explanation.score:.3f}" in capsys.readouterr().out
    assert json.loads(Path("why.json").read_text())["tables"].keys() == explanation.tables.keys()
    # Each stored title is `=<b>50% $name</b>`.
    page = Path("why.html").read_text()
    assert "&lt;b&gt;50%" in page
    assert "<b>" not in page
    assert ",=" not in Path("why.csv").read_text()
    assert "50%" not in Path("why.tex").read_text()


def test_tammfs_weights_are_of_real_ratings_on_the_curve():
    model = load(STORED / "TAMMF")
    table, events = (
        model.explain("u1", "i3").tables["the user's ratings"],
        planted_ratings(users=12, items=10, each=7),
    )
    shown = table.merge(events[events.user_id == "u1"], on=["item_id", "rating"])
    assert len(shown) == len(table) >= 6
    minutes = 1 + shown.days_before.abs() * 1440
    assert shown.retention.tolist() == pytest.approx(
        (1.84 / (np.log10(minutes) ** 1.25 + 1.84)).tolist(), abs=1e-4
    )
    assert (shown.timestamp + shown.days_before * 86_400).std() < 10


def test_itfrs_parts_add_up_to_its_score():
    explanation = load(STORED / "ITFR").explain("u1", "i3")
    assert explanation.tables["parts of the score"].score.sum() == pytest.approx(explanation.score, abs=1e-5)


def test_harmfs_weights_rebuild_its_encoding():
    model = load(STORED / "HARMF")
    tables, network = model.explain("u1", "i3").tables, model._network.scorer.model
    encoder, words = network.encoders["user"], tables["words"].query('table == "the user\'s reviews"')
    vectors = network.text.vectors[[network.vocabulary.index(word) for word in words.word]]
    states = encoder.word_reader.gru.states(vectors, torch.tensor(words.groupby("number").size().tolist()))
    weighted = (
        pd.DataFrame(states.numpy())
        .mul(words.weight.to_numpy(), axis=0)
        .groupby(words.number.to_numpy())
        .sum()
    )
    reviews = encoder.review_reader.gru.states(
        torch.tensor(weighted.to_numpy()), torch.tensor([len(weighted)])
    )
    rebuilt = encoder.projection(torch.tensor(tables["the user's reviews"].weight.tolist()) @ reviews)
    torch.testing.assert_close(rebuilt, network.prior_means(0)[1 + model.users.index("u1")])


def test_nmacdr_tells_own_items_from_borrowed_ones():
    table = load(STORED / "NMACDR").explain("u1", "i3").tables["source items"]
    own = planted_ratings(users=12, items=10, each=4, seed=1).query("user_id == 'u1'")
    assert set(table.item_id[table.origin == "own"]) == set(own.item_id)
    assert table.rating[table.origin == "borrowed"].isna().tolist() == [True] * (len(table) - 4) != []


def test_a_history_is_served_in_exact_order_though_recbole_trained_on_a_rounded_one():
    rows = histories([np.arange(6)] * 5, [[1] * 6] * 5)
    write_dataset(rows[::-1].assign(item_id=lambda rows: rows.item_id + rows.user_id))
    model = trained("TiSASRec", epochs=1)
    # In RecBole's order the first two were held out, so they are untrained.
    assert list(model.explain("u0", "i5u1").tables["past items"].item_id) == [
        f"i{n}u0" for n in range(5, 1, -1)
    ]


def test_times_are_read_as_in_a_conversion_or_refused():
    model, items = load(STORED / "ITFR"), ["i1", "i2"]
    apart = pd.DataFrame({"item_id": items, "date": "2024-01-01", "time": ["15:00", "09:00"]})
    joined = pd.DataFrame({"item_id": items[::-1], "timestamp": [1704099600, 1704121200]})
    assert model.recommend(history=apart).equals(model.recommend(history=joined))
    in_ms = joined.assign(timestamp=1000 * joined.timestamp)
    assert model.recommend(history=in_ms).equals(model.recommend(history=joined))
    packed, written = (joined.assign(timestamp=day) for day in (20240201, "01/02/2024"))
    options = {"date_order": "dmy"}
    assert model.recommend(history=packed).equals(model.recommend(history=written, history_options=options))
    for columns in ({"date": "01/02/2024"}, {"user_id": ["a", None]}):
        with pytest.raises(DataError, match=r"Pass date_order=dmy|user_id is blank"):
            model.recommend(history=pd.DataFrame({"item_id": items, **columns}))


def test_a_time_says_which_test_row_a_repeated_pair_is(toy):
    write_dataset(
        pd.concat(
            [toy, *(toy[:40].assign(timestamp=toy.timestamp[:40] + days * 86_400) for days in range(1, 6))]
        )
    )
    _, table = run_with_results("TAMMF", epochs=1, clean_rows=False)
    model, rows = load("out"), pd.read_csv("dataset/toy/toy.inter", sep="\t")
    assert table.duplicated(["user_id", "item_id"]).any()
    backwards = model.predict(rows[::-1]).to_numpy()
    assert np.abs(table.prediction.to_numpy()[:, None] - backwards).min(axis=1).max() < 1e-5
    assert backwards[::-1] == pytest.approx(model.predict(rows).to_numpy(), abs=1e-5)


@pytest.mark.parametrize("name", ["TAMMF", "ITFR", "AM_LST", "HARMF", "NMACDR", "CosineBPR"])
def test_a_stored_model_of_the_second_format_answers_as_it_did(name):
    folder = STORED.with_name("models-v2")
    assert main(["models", f"--models_from={REPOSITORY / 'examples/recbole_model.py'}"]) == 0
    model, expected = load(folder / name), json.loads((folder / "answers.json").read_text())[name]
    history = pd.DataFrame({"item_id": ["i1", "i2"], "rating": [5, 2], "timestamp": [START, START + 9]})
    for key, stored in expected.items():
        answer = model.recommend("u1", 3) if key == "known" else model.recommend(k=3, history=history)
        assert answer.item_id.tolist() == stored["item_id"]
        for column in ("score", "relevance"):
            assert answer[column].tolist() == pytest.approx(stored[column], rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("name", ["ITFR", "AM_LST", "EASE", "BPR", "GRU4Rec", "MultiVAE"])
def test_a_stored_model_of_the_third_format_answers_as_it_did(name):
    folder = STORED.with_name("models-v3")
    stored = json.loads((folder / "answers.json").read_text())[name]
    answer = load(folder / name).recommend(["u1", "new"], 3, where={"class": ["love", "crime"]})
    assert answer.item_id.tolist() == stored["item_id"]
    assert answer.score.tolist() == pytest.approx(stored["score"], rel=1e-3, abs=1e-4)
