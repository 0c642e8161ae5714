"""A server in processes of its own on loopback, and a client that costs little beside it."""

import asyncio
import json
import os
import re
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from time import perf_counter
from typing import Any

import psutil

from benchmarks.common import FOLDER

LIGHT = ["-c", "from recbole_ext.runtime.server.command import main; raise SystemExit(main())"]
WHOLE = ["-c", "from recbole_ext.cli import main; raise SystemExit(main())"]
# What a request raises if its server has gone.
GONE = (OSError, asyncio.IncompleteReadError)
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def request(path: str, body: Any = None) -> bytes:
    content = b"" if body is None else json.dumps(body).encode()
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
    return f"{'POST' if content else 'GET'} {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + content


class Client:
    """One connection, which is opened again after a failure."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, sent: bytes) -> tuple[int, bytes]:
        """The reply's status and body."""
        try:
            reader, writer = self._streams = self._streams or await asyncio.open_connection(
                "127.0.0.1", self._port
            )
            writer.write(sent)
            head = await reader.readuntil(b"\r\n\r\n")
            return int(head[9:12]), await reader.readexactly(int(_LENGTH.findall(head)[0]))
        except GONE:
            self.close()
            raise

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._streams = None


class Server:
    def __init__(
        self, command: list[str], folder: Path, workers: int, checkout: Path = FOLDER.parent
    ) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._command = [sys.executable, *command, str(folder), f"--port={self.port}", f"--workers={workers}"]
        self._checkout, self._workers = checkout.absolute(), workers

    async def start(self, first: bytes) -> float:
        """Returns the seconds until it has answered `first`, but only once all workers are up."""
        variables = os.environ | {"RECBOLE_EXT_TOKEN": "", "PYTHONPATH": str(self._checkout)}
        self._log, start = TemporaryFile("a+b"), perf_counter()  # noqa: SIM115
        self.process = psutil.Popen(
            self._command, cwd=self._checkout, env=variables, stderr=self._log, start_new_session=True
        )
        await self.ask(first)
        seconds = perf_counter() - start
        await self.wait_for_starts(self._workers)
        return seconds

    async def ask(self, sent: bytes) -> Any:
        """On a new connection, as soon as the server answers."""
        while True:
            client = Client(self.port)
            with suppress(*GONE):
                body = (await client.send(sent))[1]
                client.close()
                return json.loads(body)
            await self._pause()

    @property
    def log(self) -> str:
        return os.pread(self._log.fileno(), 2**24, 0).decode()

    @property
    def starts(self) -> list[int]:
        """The process ids of the workers that have started, dead ones too."""
        return list(map(int, re.findall(r"Started server process \[(\d+)\]", self.log)))

    async def wait_for_starts(self, count: int) -> None:
        while len(self.starts) < count:
            await self._pause()

    async def _pause(self) -> None:
        if self.process.poll() is not None:
            raise RuntimeError(f"The server has stopped:\n{self.log[-2000:]}")
        await asyncio.sleep(0.01)

    def _processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children()]

    def megabytes(self) -> float:
        return sum(each.memory_info().rss for each in self._processes()) / 2**20

    def cpu_seconds(self) -> float:
        return sum(sum(each.cpu_times()[:2]) for each in self._processes())

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        """With all its workers."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, how)
        self.process.wait()
