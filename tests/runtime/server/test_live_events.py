"""Events that are posted to the server."""

import sqlite3
from contextlib import closing
from select import select

import pandas as pd
import pytest
from clients import posted, reply_on, wait_for

from recbole_ext.runtime.store import FILE, EventStore


def bought(*items, user="u1"):
    return {"events": [{"user_id": user, "item_id": item} for item in items]}


def stored_in(folder):
    with closing(EventStore(folder)) as store:
        batch = store.lacked_by(())
    return [row.item_id for row in batch.rows] if batch else []


def test_the_next_list_knows_an_event_and_so_does_the_next_model(client, shop, live):
    item, version = client.listed("u1")[0], client("/health").json()["version"]
    assert client("/events", bought(item)).json() == {"stored": 1}
    assert client("/events", bought("i1", "i2", user="stranger")).json() == {"stored": 2}
    updated = shop.update(pd.DataFrame(bought(item)["events"]))
    lists = client.listed("u1"), client.listed("stranger")
    assert lists[0] == updated.recommend("u1", 100).item_id.tolist()
    assert lists[1] == shop.recommend(history=pd.DataFrame({"item_id": ["i1", "i2"]}), k=100).item_id.tolist()

    shop.update(pd.DataFrame(bought("i3", user="other")["events"])).save(live)
    wait_for(lambda: client("/health").json()["version"] != version)
    assert (client.listed("u1"), client.listed("stranger")) == lists


def test_a_bad_event_is_named_and_none_of_its_request_is_stored(client, live):
    good = {"user_id": "u1", "item_id": "i1", "timestamp": "2021-03-14"}
    reply = client("/events", {"events": [good, good | {"timestamp": "soon"}]})
    assert reply.status_code == 400
    assert all(words in reply.json()["detail"] for words in ("row 1", "timestamp", "soon"))
    assert client("/events", {"events": [{"user_id": "u1"}]}).status_code == 400
    assert (
        client("/events", {"events": [good, good | {"item_id": ["i1"]}]})
        .json()["detail"]
        .startswith("events, row 1:")
    )
    assert client("/events", bought()).json() == {"stored": 0}
    assert stored_in(live) == []

    reply = client(
        "/events", {"events": [{"user_id": "u1", "thing": "x"}], "options": {"item_column": "thing"}}
    )
    assert reply.json()["stored"] == 1
    assert "cannot score new items: 'x'" in reply.json()["warnings"][0]


def test_a_web_page_cannot_post_unless_it_is_the_servers_own(client, live):
    own = f"http://127.0.0.1:{client.port}"
    for headers, status in [
        ({"Content-Type": "text/plain"}, 422),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 422),
        ({"Host": "shop.example", "Origin": "http://shop.example"}, 403),
        ({"Origin": "http://shop.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ]:
        assert client("/events", bought("i1"), headers=headers).status_code == status
    assert client("/events", bought("i2"), headers={"Origin": own, "Sec-Fetch-Site": "same-origin"}).ok
    assert stored_in(live) == ["i2"]
    assert client("/docs", headers={"Sec-Fetch-Site": "cross-site"}).headers["X-Frame-Options"] == "DENY"


@pytest.mark.parametrize(("pragma", "status"), [("max_page_count = 1", 507), ("query_only = 1", 503)])
def test_a_full_or_unwritable_store_loses_nothing_and_lists_go_on(client, live, monkeypatch, pragma, status):
    first, second = client.listed("u1")[:2]
    assert client("/events", bought(first)).ok
    connect = EventStore._connection

    def limited(store):
        (connection := connect(store)).execute(f"PRAGMA {pragma}")
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(EventStore, "_connection", limited)
        reply = client("/events", bought(second, *(f"new{n}" for n in range(500))))
        assert (reply.status_code, "no event was stored" in reply.text) == (status, True)
        assert {first, second} & {*client.listed("u1")} == {second}
    assert stored_in(live) == [first]
    assert client.metrics()["events_stored_total",] == 1


def test_with_a_damaged_store_lists_go_on_and_say_so(client, live):
    (live / FILE).write_text("no database " * 100)
    reply = client("/recommend", {"users": "u1"}).json()
    assert reply["rows"]
    assert "cannot be read" in reply["warnings"][0]
    assert client("/health").ok
    assert client("/events", bought("i1")).status_code == 503


def test_writes_that_wait_hold_up_no_list_and_get_no_reply_before_their_commit(client, live):
    assert client("/events", bought("i1")).ok
    with closing(sqlite3.connect(live / FILE, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        waiting = [client.start(posted("/events", bought("i2"))) for _ in range(4)]
        assert client.listed("u1")
        assert client.listed("u1", where={"colour": "red"})
        assert not select(waiting, [], [], 0)[0]
    assert [reply_on(each) for each in waiting] == [(200, {"stored": 1})] * 4
