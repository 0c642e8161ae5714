"""`update` and a history are read as `convert` read the data, and pass the run's filters."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saved import events_in, events_of, films, seen_by, trained, write_fans
from support import START, write_dataset

from recbole_ext import DataError, SettingError, from_dataframe, load, refit
from recbole_ext.cli import main

HEADER = "Buyer;Article No;Action;Ordered\n"
FLAGS = ["--user_column=Buyer", "--item_column=Article No", "--time_column=Ordered", "--missing_ids=guest"]


def update(text, *flags, encoding="utf-8"):
    Path("today.csv").write_text(text, encoding)
    return main(["update", "out", "--events=today.csv", "--out=fresh", "--force", *flags])


@pytest.fixture
def shop():
    """A model of purchases, from a file with its own names, day-first dates and guests."""
    rows = write_fans()
    days = pd.to_datetime(rows.timestamp, unit="s").dt.strftime("%d/%m/%Y %H:%M")
    lines = (rows.user_id + ";" + rows.item_id + ";purchase;" + days + "\n").tolist()
    more = ["u0;i1;view;01/01/2024 10:00\n", "u0;i2;return;01/01/2024 10:00\n", "guest;i3;purchase;?\n"]
    Path("log.csv").write_text("".join([HEADER, *lines, *more, "zoë;i4;view;01/01/2024 10:00\n"]), "cp1252")
    assert (
        main(["convert", "table", "log.csv", "--name=toy", "--overwrite", "--encoding=cp1252", *FLAGS]) == 0
    )
    return trained("EASE", protocol="next-item", val_interval={"event": ["purchase"]})


def test_filtered_and_declined_rows_count_as_seen(shop):
    assert seen_by(shop, "u0") == {*events_in(shop, "u0").item_id, "i1", "i2"}
    assert seen_by(shop, "zoë") == {"i4"}
    assert {"i1", "i2"} <= set(shop.recommend("u0", 99, as_tested=True).item_id)
    assert seen_by(refit("out", "final"), "u0") == seen_by(shop, "u0")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_conversions_options_and_the_runs_filters_apply(shop, encoding, capsys):
    rows = ["renée;i1;purchase", "renée;i2;view", "renée;i3;return", "guest;i4;purchase"]
    text = HEADER + "".join(f"{row};03/04/2024 00:00\n" for row in rows)
    assert update(text, encoding=encoding) == 0
    assert "New events: 1 of 3. New users: 1." in capsys.readouterr().out
    fresh = load("fresh")
    assert events_in(fresh, "renée").to_numpy().tolist() == [[pd.Timestamp("2024-04-03").timestamp(), "i1"]]
    assert seen_by(fresh, "renée") == {"i1", "i2", "i3"}
    assert main(["recommend", "out", "--history=today.csv", "--out=lists.parquet"]) == 0
    assert pd.read_parquet("lists.parquet").item_id.tolist() == fresh.recommend("renée").item_id.tolist()
    again = refit("fresh", "final")
    assert events_in(again, "renée").item_id.tolist() == ["i1"]
    assert seen_by(again, "renée") == {"i1", "i2", "i3"}


def test_a_table_with_the_usual_names_still_reads(shop):
    assert update("user_id,item_id,date\nnew,i1,2024-03-04\n") == 0
    assert events_in(load("fresh"), "new").timestamp.tolist() == [pd.Timestamp("2024-03-04").timestamp()]
    assert len(events_in(refit("fresh", "final"), "new", trained_only=True)) == 1


def test_bad_rows_are_treated_as_in_a_conversion(capsys, caplog):
    write_fans()
    trained("BiasedMF")
    text = "user;item;rating\na;i1;4,5\n;i2;3\nb;i3;5\n"
    assert update(text) != 0
    assert "line 3: user is blank\nCorrect them, or pass --skip_bad_rows" in capsys.readouterr().err
    assert update(text, "--skip_bad_rows", "--decimal=,") == 0
    assert "line 3: user is blank" in caplog.text
    assert events_in(load("fresh"), "a").rating.tolist() == [4.5]
    quoted = 'user,item,rating,review\na,i1,4,"Good\nb,i2,3,fair\nc,i3,5,size 7"\nd,i4,4,ok\n'
    assert update(quoted) == 0
    assert "quotes join 3 lines" in caplog.text + capsys.readouterr().out
    with pytest.raises(SettingError, match="no option 'decimals'"):
        load("out").update(events_of("a", [1]), decimals=",")


@pytest.mark.parametrize("time", ["2099-01-01", "9999-12-31", "1970-01-01", 0, 1700, 4_070_908_800])
def test_an_unlikely_time_is_refused(time):
    write_fans()
    model, events = trained("EASE", protocol="next-item"), events_of("new", [1]).assign(timestamp=time)
    for call in (lambda: model.update(events), lambda: model.recommend(history=events)):
        with pytest.raises(DataError, match=r"no likely time|may be dates"):
            call()


def test_one_users_future_does_not_move_anothers_untimed_event():
    rows = write_fans()
    soon = events_of("u1", [1]).assign(timestamp=pd.Timestamp.now() + pd.Timedelta(days=700))
    model = trained("EASE", protocol="next-item").update(soon)
    fresh = model.update(pd.DataFrame({"user_id": ["u0", "u1"], "item_id": "i2"}))
    assert events_in(fresh, "u0").timestamp.max() == rows.timestamp.max()
    assert events_in(fresh, "u1").item_id.tolist()[-2:] == ["i1", "i2"]


@pytest.mark.parametrize("ticks", [1, 10**3, 10**9, 1 / 86_400])
def test_times_are_read_in_the_unit_of_the_data(ticks):
    rows = write_fans()
    write_dataset(rows := rows.assign(timestamp=(rows.timestamp + 0.123) * ticks))
    model = trained("EASE", protocol="next-item", **({"time_unit": "d"} if ticks < 1 else {}))
    rows = pd.read_csv("dataset/toy/toy.inter", sep="\t", dtype=str)
    assert len(model.update(rows)._network.scorer.dataset.events) == len(rows)
    dated = events_of("new", [1]).assign(timestamp="2024-03-14")
    assert events_in(model.update(dated), "new").timestamp.tolist() == pytest.approx([1_710_374_400 * ticks])


def test_no_rating_widens_the_scale_but_a_count_may_grow():
    rows = write_fans()
    model = trained("Bias")
    for rating in (7, 5.5, 0, -1):
        with pytest.raises(DataError, match="outside the model's scale of 3 to 5"):
            model.update(events_of("new", [1], rating))
    fresh = model.update(events_of("new", [1, 2], [1, -1]), missing_ratings=-1)
    assert (events_in(fresh, "new").rating.tolist(), seen_by(fresh, "new")) == ([1], {"i1", "i2"})
    from_dataframe(rows.rename(columns={"rating": "plays"}), "toy", rating_column="plays", overwrite=True)
    played = events_of("new", [1], 40).rename(columns={"rating": "plays"})
    assert events_in(trained("Bias").update(played), "new").rating.tolist() == [40]


def test_the_last_rating_and_the_last_cell_win():
    write_fans()
    model = trained("Bias")
    rated = pd.DataFrame({"user_id": "new", "item_id": "i1", "rating": [5, 1, 5]})
    for fresh in (model.update(rated), model.update(rated[:1]).update(rated[1:2]).update(rated[2:])):
        assert events_in(fresh, "new").rating.tolist() == [5]
        fresh.save("live", force=True)
        assert events_in(refit("live", "final", force=True), "new").rating.tolist() == [5]
    fresh = model.update(items=pd.DataFrame({"item_id": "i1", "stock": ["yes", "no", None]}))
    assert fresh.recommend("u0", where={"stock": "no"}).item_id.tolist() == ["i1"]


def test_labels_that_the_conversion_gathered_are_gathered_again():
    long = pd.DataFrame({"item_id": ["i0", "i0", "i1"], "cuisine": ["Thai", "Vegan", "Thai"]})
    from_dataframe(write_fans(), "toy", items=long, overwrite=True)
    fresh = trained("EASE").update(items=long.assign(item_id=["i2", "i2", "i1"]))
    for label, items in (("Thai", {"i0", "i1", "i2"}), ("Vegan", {"i0", "i2"})):
        assert set(fresh.recommend("u0", where={"cuisine": label}, exclude_seen=False).item_id) == items


@pytest.mark.parametrize(("keep", "day"), [("first", 2000), ("last", 2002), (None, None)])
def test_the_runs_rule_for_repeats_applies(keep, day):
    write_fans()
    model = trained("EASE", protocol="next-item", rm_dup_inter=keep)
    for each in (2000, 2002, 2001):
        model = model.update(events_of("new", [1], day=each))
    days = (events_in(model, "new").timestamp - START) // 86_400
    assert days.tolist() == ([day] if keep else [2000, 2001, 2002])


def test_a_disliked_item_is_not_served_and_a_new_item_must_pass_the_filter():
    rows = write_fans()
    write_dataset(films(range(60)).assign(price=5), suffix="item")
    filters = {"rating": "[4,inf)", "price": "[0,10]"}
    loaded = {"inter": ["user_id", "item_id", "rating", "timestamp"], "item": ["item_id", "price"]}
    model = trained("HARMF", text_field="plot", val_interval=filters, load_col=loaded)
    assert (
        seen_by(model, "u0") == set(rows.item_id[rows.user_id == "u0"]) > set(events_in(model, "u0").item_id)
    )
    fresh = model.update(events_of("new", [1, 2], [5, 1]), films([60, 61]).assign(price=[5, 50]))
    assert (events_in(fresh, "new").item_id.tolist(), fresh.items[60:]) == (["i1"], ["i60"])


def test_a_history_with_no_event_gets_the_popular_items_that_it_has_not_met():
    write_fans()
    model = trained("EASE")
    popular = model.recommend("guest", 4, unknown="popular").item_id.tolist()
    for empty in ([], pd.DataFrame()):
        assert model.recommend(history=empty, k=4, unknown="popular").item_id.tolist() == popular
        with pytest.raises(DataError, match="has no rows"):
            model.recommend(history=empty)
    shown = pd.DataFrame({"user_id": ["a", "b", "c"], "item_id": popular[:3], "click": [0, 1, 0]})
    lists = model.recommend(history=shown, k=3, unknown="popular").groupby("user_id")
    assert lists.fallback.all().tolist() == [True, False, True]
    assert lists.item_id.agg(list)[["a", "c"]].tolist() == [popular[1:], np.delete(popular, 2).tolist()]


@pytest.mark.parametrize("name", ["TAMMF", "GRU4Rec"])
@pytest.mark.parametrize("is_timed", [True, False])
def test_a_history_and_an_update_count_the_same_rows(name, is_timed):
    from_dataframe(write_fans().assign(event="buy"), "toy", overwrite=True)
    model = trained(name, val_interval={"event": ["buy"]})
    events = events_of("new", [1, 2, 1, 5], [1, 4, 5, 3]).assign(event=["buy", "buy", "buy", "view"])
    events = pd.concat([events, events[1:2]]) if is_timed else events.drop(columns="timestamp")
    fresh = model.update(events)
    assert events_in(fresh, "new").item_id.tolist() == ["i1", "i2", "i1"][not is_timed :]
    pd.testing.assert_frame_equal(fresh.recommend("new"), model.recommend(history=events), atol=1e-4)


def test_a_list_of_labels_and_a_date_are_read_as_such_in_any_column():
    items = pd.DataFrame({"item_id": ["i1", "i2", "i4"], "genre": "Sci Fi", "added": "2024-01-15"})
    from_dataframe(write_fans(), "toy", items=items, overwrite=True)
    model = trained("EASE")
    changes = pd.DataFrame({"item_id": ["i1", "i2"], "genre": ["Sci Fi|sale", None]})
    model.update(items=changes.assign(added=["25/06/2024", "2024-07-01"])).save("live")
    for each in (load("live"), refit("live", "final")):
        for where, found in [
            ({"genre": "Sci Fi"}, {"i1", "i2", "i4"}),
            ({"genre": "sale"}, {"i1"}),
            ({"added": {">": "2024-06-24"}}, {"i1", "i2"}),
        ]:
            assert set(each.recommend("u0", where=where).item_id) == found
    for date, message in [
        (45456, "time_unit=excel"),
        ("soon", "must be a date"),
        ("06/07/2024", "date_order"),
    ]:
        with pytest.raises(DataError, match=message):
            model.update(items=changes.assign(added=date))


@pytest.mark.parametrize(("limit", "value"), [("ROWS", 2), ("CELLS", 5), ("TEXT", 5)])
def test_a_table_past_a_limit_is_refused(limit, value, monkeypatch):
    write_fans()
    model, events = trained("Pop"), events_of("new", [1, 2, 3])
    monkeypatch.setattr(f"recbole_ext.runtime.tables.MOST_{limit}_HELD", value)
    for tables in ({"events": events}, {"items": films([1, 2, 3])}):
        with pytest.raises(DataError, match="past the limit of"):
            model.update(**tables)
    with pytest.raises(DataError, match="past the limit of"):
        model.recommend(history=events)
