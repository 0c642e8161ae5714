"""What a request may say, and what its client is told."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pandas as pd
import pytest
from clients import posted, reply_on

from recbole_ext.runtime.engine import Engine
from recbole_ext.runtime.filters import Filters

EVERYTHING = {"users": "u1", "k": 100, "exclude_seen": False}
PAIR = {"user_id": "u1", "item_id": "i1"}


def test_where_compares_as_in_python(client, shop):
    expected = {item for item in shop.items if int(item[1:]) % 4 and int(item[1:]) % 12 >= 5}
    for added in ("[2024-06-01,inf)", {">=": "2024-06-01"}, {">": "2024-05-15", "<": "2025-01-01"}):
        reply = client("/recommend", EVERYTHING | {"where": {"hidden": {"!=": True}, "added": added}}).json()
        assert {row["item_id"] for row in reply["rows"]} == expected
        assert "warnings" not in reply
    assert client("/recommend", EVERYTHING | {"where": {"hidden!": True}}).status_code == 400


def test_each_client_gets_its_own_warnings_every_time(client, monkeypatch, caplog):
    allowed, together = Filters.allowed, Barrier(2, timeout=60)

    def side_by_side(*arguments):
        together.wait()
        mask = allowed(*arguments)
        together.wait()
        return mask

    monkeypatch.setattr(Filters, "allowed", side_by_side)
    for _ in range(2):
        with ThreadPoolExecutor(2) as pool:
            first = pool.submit(client, "/recommend", {"users": "u1", "where": {"colour": "redd"}})
            second = pool.submit(client, "/similar", {"items": "i1", "where": {"colour": {"!=": "bleu"}}})
        assert first.result().json() == {
            "rows": [],
            "warnings": ["No item has 'redd' in colour. Did you mean red?"],
        }
        assert second.result().json()["warnings"] == ["No item has 'bleu' in colour. Did you mean blue?"]
    assert "No item has" not in caplog.text


def test_a_history_and_its_options_reach_the_model_as_they_were_sent(client, monkeypatch):
    calls, nothing = [], {name: np.zeros(0) for name in ("user_id", "rank", "item_id")}
    monkeypatch.setattr(Engine, "recommend", lambda _, **given: calls.append(given) or nothing)
    history = [{"sku": 2**60 + 1, "day": "01/02/21", "stars": "4,5"}, {"sku": None, "day": 5, "stars": 4}]
    options = {"time_format": "%d/%m/%y", "skip_bad_rows": True, "missing_ids": ["guest", 0]}
    assert client("/recommend", {"history": history, "history_options": options}).json() == {"rows": []}
    assert client("/recommend", {"history": [], "unknown": "popular"}).ok
    table = calls[0]["history"].table
    assert [
        dict(zip(table.columns, row, strict=True)) for _, row in table.rows(table.columns, None)
    ] == history
    assert calls[0]["history_options"] == options
    assert (calls[1]["history"].length, calls[1]["unknown"]) == (0, "popular")


def test_recent_events_and_rules_mean_what_they_do_in_python(client, shop):
    usual = {"users": "u1", "k": 15, "exclude_seen": False}
    plain, recent = client.listed(**usual), [{"item_id": f"i{n}"} for n in range(2, 30, 3)]
    for more in [
        {"recent": recent},
        {"boost": {"colour": {"red": 50}}},
        {"cap": {"colour": 1}},
        {"diversity": 1},
        {"max_repeats": 0},
    ]:
        given = more | ({"recent": pd.DataFrame(recent)} if "recent" in more else {})
        assert plain != client.listed(**usual | more) == shop.recommend(**usual | given).item_id.tolist()
    for rule in ({"cap": {"brand": 1}}, {"boost": {"brand": {"Acme": 2}}}):
        reply = client("/recommend", usual | rule)
        assert (reply.status_code, "no column 'brand'" in reply.json()["detail"]) == (400, True)


def test_an_offer_of_http_2_is_passed_over(client):
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHost:"
    connection = client.start(request := posted("/recommend", {"users": "u1"}).replace(b"Host:", offer))
    first = reply_on(connection)
    connection.sendall(request)
    assert first == reply_on(connection) == (200, client("/recommend", {"users": "u1"}).json())


def test_a_history_is_read_as_a_conversion_would(client):
    def ask(history, **more):
        return client("/recommend", {"history": history, "k": 2, **more}).json()

    bought = {"item_id": "i1", "date": "03/04/2024"}
    assert "date_order=dmy" in ask([bought])["detail"]
    assert "no option 'order'" in ask([bought], history_options={"order": "dmy"})["detail"]
    returned = bought | {"item_id": "i2", "quantity": -1}
    lists = ask([bought, returned], history_options={"date_order": "dmy"})
    assert lists == ask([{"item_id": "i1"}], exclude=["i2"])
    assert [row["fallback"] for row in ask([], unknown="popular")["rows"]] == [True, True]


def test_each_predicted_row_keeps_its_own_keys(client):
    rows = client("/predict", {"frame": [PAIR | {"a": 1}, PAIR | {"b": None}]}).json()["rows"]
    assert [list(row) for row in rows] == [[*PAIR, "a", "prediction"], [*PAIR, "b", "prediction"]]
    assert client("/predict", {"frame": []}).json() == {"rows": []}


def test_a_request_at_the_limits_is_answered(client):
    where = {"colour": ["red", *(f"c{n}" for n in range(9999))]}
    reply = client("/recommend", EVERYTHING | {"where": where, "exclude": list(range(100_000))}).json()
    assert reply["rows"]
    assert "and 9,994 more in colour" in reply["warnings"][-1]
    assert len(client("/predict", {"frame": [PAIR] * 10_000}).json()["rows"]) == 10_000


def test_a_request_past_a_limit_is_refused_before_the_model_sees_it(client, current, monkeypatch):
    for method in ("recommend", "similar_items", "predict", "live_rows"):
        monkeypatch.setattr(Engine, method, lambda *_, **given: pytest.fail("The model was asked."))
    own_keys = [PAIR | {f"key{n}": 1} for n in range(2000)]
    visitors = [{"who": n, "item_id": "i1"} for n in range(1001)]
    current.served.engine.data.config["conversion"] = {"user_column": "Buyer"}
    for path, body, status, message in [
        ("/recommend", {"where": {"colour": [f"c{n}" for n in range(55_000)]}}, 422, "at most 10,000"),
        ("/similar", {"items": 1, "where": {c: {"!=": [0] * 6000} for c in "ab"}}, 422, "12,000 values"),
        ("/recommend", {"where": dict.fromkeys(range(101), 0)}, 422, "at most 100 items"),
        ("/recommend", {"where": {"colour": "x" * 1001}}, 422, "1,000 characters"),
        ("/recommend", {"where": {"colour": [["red"]]}}, 422, "must be a text"),
        ("/recommend", {"exclude": [0] * 100_001}, 422, "at most 100000"),
        ("/recommend", {"users": "x" * 1001}, 422, "at most 1000 characters"),
        ("/recommend", {"users": 10**40}, 422, "40 digits"),
        ("/recommend", {"users": ["x" * 1000] * 100, "k": 1000}, 400, "repeat these ids"),
        ("/recommend", {"history": visitors, "history_options": {"user_column": "Who"}}, 400, "1,001 lists"),
        ("/recommend", {"history": [{"buyer": n} for n in range(101)], "k": 1000}, 400, "101 lists"),
        ("/recommend", {"history": own_keys}, 422, "2,002 different keys"),
        ("/recommend", {"recent": [{"buyer": n} for n in range(101)], "k": 1000}, 400, "101 lists"),
        (
            "/recommend",
            {"boost": {c: dict.fromkeys(range(1000), 1) for c in range(11)}},
            422,
            "11,000 values",
        ),
        ("/recommend", {"boost": {"colour": {"red": -1}}}, 422, "boost: "),
        ("/recommend", {"cap": dict.fromkeys(range(101), 1)}, 422, "at most 100 items"),
        ("/recommend", {"diversity": 2}, 422, "diversity: "),
        ("/events", {"events": [PAIR] * 10_001}, 422, "at most 10000"),
        ("/recomend", {}, 404, "/recommend"),
        ("/events", None, 405, "with POST"),
        ("/predict", {"frame": own_keys}, 422, "2,002 different keys"),
        ("/predict", {"frame": own_keys[:100] * 50}, 422, "500,000 cells"),
        ("/predict", {"frame": [dict.fromkeys(range(1001), 0)]}, 422, "1,000 keys"),
        ("/predict", {"frame": [PAIR | {"review": "x" * 100_001}]}, 422, "at most 100000 characters"),
    ]:
        reply = client(path, body)
        assert reply.status_code == status, message
        assert message in reply.json()["detail"]


def test_odd_json_is_refused(client):
    for path, content, message in [
        ("/recommend", rb'{"users": "\ud800"}', "half of a character"),
        ("/recommend", b'{"users": "\xed\xa0\x80"}', "half of a character"),
        ("/recommend", rb'{"\udfff": 1}', "half of a character"),
        ("/recommend", rb'{"where": {"colour": {"!=": ["\ud800"]}}}', "half of a character"),
        ("/similar", rb'{"items": "i1", "where": {"\ud800": 1}}', "half of a character"),
        ("/predict", rb'{"frame": [{"user_id": "u1", "item_id": "i1", "a": "\ud800"}]}', "half of a"),
        ("/recommend", b'{"users": "\xff"}', "JSON object"),
        ("/recommend", b'{"users": NaN}', "no finite number"),
        ("/recommend", b'{"users": 1e999}', "no finite number"),
        ("/recommend", b'{"where": {"added": {">": 2023}, "added": {"<": 2025}}}', "'added' twice"),
        ("/recommend", b"[" * 500_000, "nested too deeply"),
        ("/recommend", b"[]", "JSON object"),
    ]:
        reply = client(path, data=content, headers={"Content-Type": "application/json"})
        assert reply.status_code == 422, content[:80]
        assert message in reply.json()["detail"]
    assert client("/recommend", data=b"{}", headers={"Content-Type": "text/plain"}).status_code == 422
    (row,) = client("/recommend", {"users": "\N{SHORTCAKE}", "k": 1, "unknown": "popular"}).json()["rows"]
    assert row["user_id"] == "\N{SHORTCAKE}"
