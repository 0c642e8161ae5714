"""/health, /metrics and the request log."""

import json
import os
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
from clients import wait_for

from recbole_ext.runtime.server.request_log import RequestLog


def test_health_and_metrics_tell_of_a_failed_reload_and_of_the_next(client, shop, live):
    def health():
        return client("/health").json()

    before = health()
    assert (before["label"], before["version"]) == ("EASE", shop.engine.data.version)
    assert (before["reload_failed"], before["reload_error"]) == (False, None)
    whole = (manifest := live / "model.json").read_bytes()
    manifest.write_text("{")
    wait_for(lambda: health()["reload_failed"])
    reason = "The new model's files are missing, cut short or damaged."
    assert health() == before | {"reload_failed": True, "reload_error": reason}
    assert client.listed("u1")
    assert client.metrics()["reload_failures_total",] >= 1

    manifest.write_bytes(whole)
    shop.update(pd.DataFrame({"user_id": ["stranger"], "item_id": ["i1"]})).save(live)
    wait_for(lambda: health()["version"] != before["version"])
    counts = client.metrics()
    assert counts["reloads_total",] >= 1
    assert (health()["reload_failed"], health()["reload_error"]) == (False, None)
    assert [key[1:] for key in counts if key[0] == "model_info"] == [("EASE", health()["version"])]


def test_health_has_the_latest_event_of_the_model_or_the_store(client, shop):
    def latest():
        return datetime.fromisoformat(client("/health").json()["latest_event"])

    own = latest()
    assert own.timestamp() == shop.engine.latest_event
    for days, expected in [(-1, own), (1, own + timedelta(1))]:
        event = {"user_id": "u1", "item_id": "i1", "timestamp": (own + timedelta(days)).isoformat()}
        assert client("/events", {"events": [event]}).ok
        assert latest() == expected


def test_requests_are_counted_and_logged(client, shop):
    items = client.listed(["u1", "guest", "visitor"], k=2, unknown="popular")
    client("/recommend", {"users": "guest"})
    client("/events", {"events": [{"user_id": "u1", "item_id": "i1"}] * 3})
    client("/secret?token=secret")
    counts = client.metrics()
    assert {key[1:]: value for key, value in counts.items() if key[0] == "requests_total"} == {
        ("/recommend", "200"): 1,
        ("/recommend", "400"): 1,
        ("/events", "200"): 1,
        ("other", "404"): 1,
    }
    assert counts["request_seconds_count", "/recommend"] == 2
    assert (counts["fallbacks_total",], counts["events_stored_total",]) == (2, 3)

    text = Path("requests.jsonl").read_text()
    listed, refused, stored, *_ = map(json.loads, text.splitlines())
    assert datetime.fromisoformat(listed.pop("time")).tzinfo
    assert listed.pop("ms") > 0
    assert listed == {
        "route": "/recommend",
        "status": 200,
        "version": shop.engine.data.version,
        "users": ["u1", "guest", "visitor"],
        "items": {"u1": items[:2], "guest": items[2:4], "visitor": items[4:]},
    }
    assert (refused["status"], stored["stored"]) == (400, 3)
    assert "secret" not in text


def test_a_log_on_a_full_disk_fails_no_request_and_spoils_no_later_line(monkeypatch, caplog):
    log, write, room = RequestLog("log"), os.write, [10]

    def short_of_room(file, line):
        if not room:
            raise OSError(28, "No space left on device")
        return write(file, line[: room.pop()])

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", short_of_room)
        for _ in range(3):
            log.add("/health", 200, 0, "a", b"")
    log.add("/health", 200, 0, "b", b"")
    assert json.loads(Path("log").read_text().splitlines()[1])["version"] == "b"
    assert caplog.text.count("No space left") == 1
