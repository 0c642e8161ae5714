"""Clients of a server that a test has started on loopback."""

import json
import socket
import time
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import requests
from prometheus_client.parser import text_string_to_metric_families


def wait_for(condition):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            if condition():
                return
        time.sleep(0.02)
    raise TimeoutError


class Client(ExitStack):
    """Call it to send a whole request. Its connections close with it."""

    def __init__(self, port):
        super().__init__()
        self.port, self.headers = port, {}

    def __call__(self, path, body=None, **options):
        with requests.Session() as session:
            session.trust_env = False
            session.headers.update(self.headers)
            method = "GET" if body is None and "data" not in options else "POST"
            url = f"http://127.0.0.1:{self.port}{path}"
            return session.request(method, url, json=body, timeout=60, **options)

    def listed(self, users, **more):
        """The items of a list."""
        reply = self("/recommend", {"users": users, "k": 100} | more)
        assert reply.ok, reply.text
        return [row["item_id"] for row in reply.json()["rows"]]

    def metrics(self):
        """Each sample's value, by its name and its labels' values."""
        return {
            (sample.name.removeprefix("recbole_ext_"), *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(self("/metrics").text)
            for sample in family.samples
        }

    def start(self, sent):
        """Sends these bytes, and leaves the connection open."""
        connection = self.enter_context(socket.create_connection(("127.0.0.1", self.port), 60))
        connection.sendall(sent)
        return connection


def posted(path, body, size=0):
    """The bytes of a request, whose body is padded to `size`."""
    content = json.dumps(body).ljust(size)
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{content}".encode()


def reply_on(connection):
    """The status and the body."""
    with HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, json.load(reply)
