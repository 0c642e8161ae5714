"""Runs the application in this process, or in several workers."""

import os
from contextlib import suppress
from tempfile import TemporaryDirectory

from uvicorn import Config, Server
from uvicorn.supervisors import Multiprocess

from recbole_ext.runtime.server import limits
from recbole_ext.runtime.server.connection import Connection
from recbole_ext.runtime.server.settings import METRICS_FOLDER
from recbole_ext.runtime.server.stopping import stopping_in_time


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        # While a worker's end of the pipe is open here too, a check waits out its time for one that has died.
        for worker in self.processes:
            worker.child_conn.close()
        super().keep_subprocess_alive()


def run(host: str, port: int, workers: int) -> None:
    config = Config(
        "recbole_ext.runtime.server.app:from_environment",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        http=Connection,
        ws="none",
        # uvloop would take the wake-up socket from `stopping_in_time`.
        loop="asyncio",
        timeout_graceful_shutdown=limits.SECONDS_TO_FINISH,
        # A worker answers no check while it imports PyTorch.
        timeout_worker_healthcheck=120,
    )
    if workers > 1:
        return _run_several(config)
    with stopping_in_time(), suppress(KeyboardInterrupt):
        Server(config).run()


def _run_several(config: Config) -> None:
    """They share the cores, and a folder in which each keeps its metrics."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cores // config.workers)))
    # The files are mapped into memory, so on a full disk a write to them would kill the worker.
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    folder = TemporaryDirectory(prefix="recbole-ext-metrics-", dir=in_memory)
    os.environ[METRICS_FOLDER] = folder.name
    with folder, stopping_in_time(folder.cleanup):
        _Supervisor(config, [config.bind_socket()]).run()
