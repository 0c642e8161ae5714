"""Kinds, amounts, baskets and returns, from a table to a run and to a saved model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from shops import DAY, by_habit, in_genres, numbers, orders, views_and_purchases, visits
from support import START, fit, prepare, run_with_results, write_dataset

from recbole_ext import DataError, SettingError, from_dataframe, load, refit
from recbole_ext.data.datasets.meaning import AMOUNT
from recbole_ext.data.sources.returns import COLUMNS, amounts_left
from recbole_ext.layers.next_item_loss import NextItemLoss

BY_DATE = {"protocol": "by-date", "metrics": ["NDCG"], "valid_metric": "NDCG@10"}
PURCHASES = {**BY_DATE, "target_events": "purchase"}
INVOICES = pd.DataFrame(
    [
        ("ann", "tea", 1, 6, "A"),
        ("ann", "cup", 1, 2, "A"),
        ("ann", "cup", 2, -2, "C1"),
        ("ann", "tea", 2, -4, "C1"),
        ("bob", "cup", 3, -1, "C2"),
        ("bob", "cup", 4, 1, "B"),
    ],
    columns=["user_id", "item_id", "timestamp", "Quantity", "InvoiceNo"],
).assign(timestamp=lambda rows: START + DAY * rows.timestamp)


def written(suffix):
    return pd.read_csv(f"dataset/toy/toy.{suffix}", sep="\t").iloc[:, [0, 1, 3]].to_numpy().tolist()


def test_a_return_cancels_its_purchase_in_a_conversion():
    found = from_dataframe(INVOICES, "toy")
    assert written("inter") == [["ann", "tea", 2], ["bob", "cup", 1]]
    assert ["ann", "cup", 2] in written("declined") and found.rows == 2
    assert "Purchases that a return cancels: 1. Partly returned: 1." in found.notes


def test_a_return_cancels_its_purchase_in_a_users_own_files():
    others = orders(in_genres).assign(quantity=1)
    write_dataset(pd.concat([INVOICES.rename(columns={"Quantity": "quantity"}).iloc[:, :4], others]))
    data = prepare("Pop", **BY_DATE, WEIGHT_FIELD="quantity").dataset
    rows = data.inter_feat[data.inter_feat["user_id"] == data.token2id("user_id", "ann")]
    assert (rows["item_id"].tolist(), rows[AMOUNT].tolist()) == ([data.token2id("item_id", "tea")], [2])


@pytest.mark.parametrize("seed", range(20))
def test_returns_take_what_they_owe_and_only_from_earlier_purchases(seed):
    random = np.random.default_rng(seed)
    bought, returned = (
        pd.DataFrame(dict(zip(COLUMNS, [*random.integers(1, 4, (4, count)), ""], strict=True)))
        for count in (25, 8)
    )
    left = bought.amount.astype(float)
    left.update(amounts_left(bought, returned.assign(amount=-returned.amount)))
    assert left.between(0, bought.amount).all()
    for (user, item), own in bought.groupby(["user", "item"]):
        stock = 0
        for time in (1, 2, 3):
            owed = returned.amount[
                (returned[["user", "item", "time"]].to_numpy() == (user, item, time)).all(axis=1)
            ].sum()
            stock = max(stock + own[own.time == time].amount.sum() - owed, 0)
        assert left[own.index].sum() == stock


def test_a_return_reaches_a_saved_model_once_and_its_refit():
    from_dataframe(orders(by_habit).assign(quantity=1), "toy")
    run_with_results("BuyAgain")
    bought = pd.DataFrame(
        {"user_id": "new", "item_id": ["i1", "i2"], "timestamp": START + 101 * DAY, "quantity": 2}
    )
    returned = bought.assign(timestamp=START + 102 * DAY, quantity=[-2, -1])

    def own(lists):
        return set(lists[lists.relevance > 1].item_id)

    model = load("out").update(bought)
    assert own(model.recommend("new")) == {"i1", "i2"}
    model = model.update(returned).update(returned)
    assert own(model.recommend("new")) == {"i2"}
    assert own(load("out").recommend(history=pd.concat([bought, returned]))) == {"i2"}
    model.save("live")
    assert (
        own(refit("live", "final").recommend("new"))
        == own(refit("final", "final").recommend("new"))
        == {"i2"}
    )


def amounts_of(model, user):
    events, data = model._network.scorer.dataset.events, model._network.scorer.dataset
    own = events[(events["user_id"] == data.token2id("user_id", user)) & (events[AMOUNT] > 0)]
    return sorted(
        zip(data.field2id_token["item_id"][own["item_id"].numpy()], own[AMOUNT].tolist(), strict=True)
    )


@pytest.mark.parametrize("is_converted", [True, False])
def test_returns_count_once_whichever_way_they_come(is_converted):
    def lines(user, day):
        rows = [("i1", 0, 6), ("i2", 180, 2), ("i3", 240, 1), ("i3", 240, 50)]
        rows += [("i1", DAY, -2), ("i1", DAY, -3), ("i2", DAY, -2)]
        table = pd.DataFrame(rows, columns=["item_id", "timestamp", "quantity"])
        order = np.where(table.quantity > 0, "Q", "C")
        return table.assign(user_id=user, timestamp=START + day * DAY + table.timestamp, order_id=order)

    def export(rows):
        rows = pd.concat([orders(by_habit).assign(quantity=1, order_id=""), *rows])
        from_dataframe(rows, "toy", overwrite=True) if is_converted else write_dataset(rows)

    left, ann, zoe = [("i1", 1), ("i3", 1), ("i3", 50)], lines("ann", 5), lines("zoe", 101)
    export([ann])
    run_with_results(
        "BuyAgain", **{} if is_converted else {"WEIGHT_FIELD": "quantity", "BASKET_FIELD": "order_id"}
    )
    model = load("out").update(pd.concat([ann, zoe])).update(zoe)
    assert amounts_of(model, "ann") == amounts_of(model, "zoe") == left
    model.save("live")
    assert amounts_of(refit("live", "final").update(zoe), "zoe") == left
    export([ann, zoe])
    assert amounts_of(refit("final", "final").update(zoe), "zoe") == left


def test_only_a_return_cancels_and_only_a_purchase_is_cancelled():
    kinds = ["Paid", "checkout_start", "cart", "refund"]
    rows = pd.DataFrame(
        {"user_id": "ann", "item_id": "tea", "timestamp": START + np.arange(4), "event": kinds}
    )
    from_dataframe(rows.assign(quantity=["3E+00", "1", "-1", "2"]), "toy")
    assert pd.read_csv("dataset/toy/toy.inter", sep="\t").iloc[:, 3:].to_numpy().tolist() == [
        ["Paid", 1],
        ["checkout_start", 1],
    ]


def test_an_event_of_no_kind_is_a_target_before_a_refit_and_after(caplog):
    write_dataset(views_and_purchases())
    run_with_results("BuyAgain", **PURCHASES)
    load("out").update(pd.DataFrame({"user_id": ["new"], "item_id": "i1"})).save("live")
    for model in (load("live"), refit("live", "final")):
        kinds = model._network.scorer.dataset.config["event_kinds"]
        assert (len(kinds), kinds[int(model._network.scorer.dataset.events["event_kind"][-1]) - 1]) == (
            3,
            "purchase",
        )
    model.recommend(history=pd.DataFrame({"item_id": ["i1"], "event": "purchse"}))
    assert "knows no kind of event named 'purchse'" in caplog.text


def test_a_purchase_is_no_copy_of_a_view_at_the_same_time():
    write_dataset(rows := views_and_purchases().assign(timestamp=lambda rows: rows.timestamp // 3600 * 3600))
    run_with_results("Blend", **PURCHASES)
    assert len(prepare("Pop", **BY_DATE).dataset) == len(rows.drop_duplicates())
    events = pd.DataFrame(
        {"user_id": "u1", "item_id": "i5", "timestamp": START + 101 * DAY, "event": ["view", "cart"]}
    )
    viewed = load("out").update(events[:1])
    assert (
        len(viewed.update(events)._network.scorer.dataset.events)
        == len(viewed._network.scorer.dataset.events) + 1
    )


@pytest.mark.parametrize("protocol", ["by-date", "next-item", "top-n"])
def test_only_the_target_events_are_tested(protocol):
    rows = views_and_purchases()
    write_dataset(rows.assign(item_id=rows.item_id + rows.event.str[0]))
    _, ranks = run_with_results(
        "Pop", table="ranks", **PURCHASES | {"protocol": protocol, "target_events": "Purchase"}
    )
    assert len(ranks) > 30 and set(ranks.item_id.str[-1]) == {"p"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("TAMMF", {}),
        ("HARMF", {"text_field": "title", "text_size": 4, "word_size": 4}),
        ("ITFR", {"hidden_size": 8, "learning_rate": 0.02}),
        ("AM_LST", {"hidden_size": 8, "learning_rate": 0.02}),
        ("FadedRidge", {}),
    ],
)
def test_a_model_learns_to_list_the_target_kind(model, settings):
    rows = views_and_purchases()
    write_dataset(rows := rows.assign(item_id=rows.item_id + rows.event.str[0]))
    write_dataset(pd.DataFrame({"item_id": rows.item_id.unique(), "title": "a thing"}), suffix="item")
    shares = []
    for kinds in ("purchase", "view"):
        run_with_results(
            model, **PURCHASES | {"target_events": kinds, "epochs": 3, "eval_step": 3}, **settings
        )
        shares.append((load("out").recommend(k=3).item_id.str[-1] == "p").mean())
    assert shares[0] > 0.9 > 0.1 > shares[1]


@pytest.mark.parametrize("kind", ["CE", "sampled", "BPR", "BCE"])
def test_a_targets_weight_is_its_share_of_the_loss_and_of_its_gradient(kind):
    loss, table = NextItemLoss(kind, torch.ones(9, dtype=torch.long), 5, False), torch.randn(9, 4)
    states, items = torch.randn(1, 2, 4, requires_grad=True), torch.tensor([[1, 2]])

    def gradient(weights):
        torch.manual_seed(0)
        value = loss(
            states, items, items + 1, lambda some: table if some is None else table[some], weights=weights
        )
        return torch.autograd.grad(value, states)[0][0]

    torch.testing.assert_close(
        gradient(torch.tensor([[3.0, 1.0]])), gradient(None) * torch.tensor([[1.5], [0.5]])
    )


@pytest.mark.parametrize("model", ["EASE", "Pop", "BPR", "TAMMF", "Blend"])
@pytest.mark.parametrize("targets", ["period", "each-event"])
def test_an_event_with_no_weight_is_seen_but_not_learnt(model, targets):
    rows = orders(in_genres).assign(event="purchase")
    viewed = rows.drop_duplicates(["user_id", "timestamp"]).assign(item_id="i500", event="view")
    write_dataset(pd.concat([rows, viewed[viewed.user_id != "u0"]]))
    settings = {**BY_DATE, "targets": targets, "epochs": 3, "exclude_seen": True}
    summary, ranks = run_with_results(model, table="ranks", event_weights={"view": 0}, **settings)
    assert "i500" not in {
        *ranks.item_id,
        *load("out").recommend("u0", 3).item_id,
        *load("out").recommend("u1", 200).item_id,
    }
    assert summary["split_fingerprint"] == run_with_results("Pop", **settings)[0]["split_fingerprint"]
    assert "i500" in set(load("out").recommend("u0", 3).item_id)


@pytest.mark.parametrize("is_converted", [False, True])
def test_a_negative_weight_counts_against_the_item(is_converted):
    rows = orders(by_habit).assign(event="purchase")
    rows = pd.concat([rows, rows[:40].assign(event="dislike", item_id="i119")])
    from_dataframe(rows, "toy") if is_converted else write_dataset(rows)
    run_with_results("Blend", **BY_DATE, exclude_seen=False, event_weights={"purchase": 1, "dislike": -5})
    history = pd.DataFrame({"item_id": ["i3", "i4", "i4"], "event": ["purchase", "purchase", "dislike"]})
    listed = numbers(load("out").recommend(history=history, k=200))
    assert listed[-1] == 4 and 3 in listed[:20]


def test_an_amount_makes_an_event_count_for_more():
    from_dataframe(orders(in_genres).assign(plays=1), "toy")
    history = pd.DataFrame({"item_id": ["i0", "i12"]})
    for model in ("Blend", "FadedRidge", "TAMMF"):
        run_with_results(model, **BY_DATE, epochs=5)
        for plays, genre in (([5000, 1], 0), ([1, 5000], 1)):
            best = load("out").recommend(
                history=history.assign(plays=plays, timestamp=START + 101 * DAY), k=1
            )
            assert numbers(best)[0] // 12 == genre


def test_a_baskets_lines_are_one_moment_even_at_other_times():
    rows = orders(in_genres)
    rows = rows.assign(
        order=rows.timestamp, timestamp=rows.timestamp + rows.groupby("timestamp").cumcount() * 600
    )
    write_dataset(rows)
    found = [
        fit("Pop", **BY_DATE, targets="next-visit", BASKET_FIELD=field).test for field in ("order", None)
    ]
    assert [set(loader._targets.counts.tolist()) - {0} for loader in found] == [{2}, {1}]


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        (
            {"event_weights": {"veiw": 1}},
            SettingError,
            "names 'veiw', but .* has only 'view', 'cart', 'purchase'",
        ),
        ({"target_events": ["buy"]}, SettingError, "target_events names 'buy'"),
        (
            {"event_weights": {"view": "high"}},
            SettingError,
            "has 'high' for 'view', but a weight must be a number",
        ),
        ({"event_weights": {"view": float("nan")}}, SettingError, "must be a number"),
        ({"event_weights": {"purchase": 0}, "target_events": "purchase"}, SettingError, "leaves no kind"),
        ({"WEIGHT_FIELD": "event"}, DataError, "must hold numbers, but has '"),
        ({"BASKET_FIELD": "ordr"}, DataError, "has no field 'ordr', which BASKET_FIELD names"),
        ({"protocol": "none", "target_events": "purchase"}, SettingError, "needs a protocol"),
    ],
)
def test_bad_settings_are_refused_with_the_values_found(settings, error, words):
    write_dataset(views_and_purchases())
    with pytest.raises(error, match=words):
        prepare("EASE", **BY_DATE | settings)


def test_a_quantity_that_is_no_number_is_refused_and_a_column_of_text_is_none():
    with pytest.raises(DataError, match="Quantity is 'many', but must be a number"):
        from_dataframe(INVOICES.assign(Quantity=[1, 2, "many", 1, 1, 1]), "toy")
    from_dataframe(INVOICES.drop(columns="Quantity").assign(weight="2 kg"), "toy")
    assert "WEIGHT_FIELD" not in Path("dataset/toy/recbole-ext.yaml").read_text()


@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        (visits(600), "--protocol=rolling --targets=each-event --seeds"),
        (views_and_purchases(), "--protocol=rolling --targets=each-event --target_events=purchase --seeds"),
        (
            orders(by_habit, 200).assign(order_id=lambda rows: rows.timestamp),
            "--protocol=rolling --targets=next-visit",
        ),
        (orders(by_habit, 200), "--protocol=rolling --seeds"),
        (orders(by_habit, 50), "--protocol=by-date --exclude_seen=False"),
        (orders(in_genres).drop(columns="timestamp"), "--protocol=top-n"),
    ],
)
def test_convert_suggests_the_comparison_that_fits(rows, flags):
    suggestion = str(from_dataframe(rows, "toy")).splitlines()[-1]
    assert suggestion.startswith("Next: recbole-ext compare --models=Blend,") and flags in suggestion
