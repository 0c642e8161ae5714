"""The numbers that Prometheus reads. No label holds anything that a client wrote."""

import os
from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Info,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

from recbole_ext.runtime.server.settings import METRICS_FOLDER

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()
        self._own = own = CollectorRegistry()

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"recbole_ext_{name}", about, labels, registry=own)

        requests = counter("requests", "Requests that were answered or refused.", "route", "status")
        seconds = Histogram(
            "recbole_ext_request_seconds",
            "From a request's headers to the start of its reply.",
            ["route"],
            registry=own,
            buckets=_SECONDS,
        )
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        self.events = counter("events_stored", "Events that were stored.")
        self.fallbacks = counter("fallbacks", "Lists of popular items, given in place of personal ones.")
        self.reloads = counter("reloads", "New models that a worker took up.")
        self.failed_reloads = counter("reload_failures", "New models that a worker could not take up.")

    def count(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)

    def text(self, label: str, version: str) -> bytes:
        """The counts are of all workers. The model is this worker's, so an earlier one leaves no series."""
        counts, present = self._own, CollectorRegistry()
        if METRICS_FOLDER in os.environ:
            MultiProcessCollector(counts := CollectorRegistry())
        model = Info("recbole_ext_model", "The model that is served.", registry=present)
        model.info({"label": label, "version": version})
        return generate_latest(counts) + generate_latest(present)
