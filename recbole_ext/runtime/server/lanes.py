"""Threads and queues for small, medium and large requests, so that none waits for a larger one."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from recbole_ext.runtime.server import limits
from recbole_ext.runtime.server.replies import Refused

Result = TypeVar("Result")


class Lane:
    def __init__(self, threads: int, most_waiting: int) -> None:
        self._pool, self._free = ThreadPoolExecutor(threads), asyncio.Semaphore(threads)
        self._most_waiting, self._waiting = most_waiting, 0

    async def run(self, work: Callable[[], Result], is_abandoned: Callable[[], Awaitable[bool]]) -> Result:
        await self._take_turn()
        try:
            if await is_abandoned():
                raise Refused(408, "The client has left.")
            return await asyncio.get_running_loop().run_in_executor(self._pool, work)
        finally:
            self._free.release()

    async def _take_turn(self) -> None:
        busy = Refused(503, "Too many requests of this size are waiting. Try again, or split the request.")
        if self._waiting >= self._most_waiting:
            raise busy
        self._waiting += 1
        try:
            async with asyncio.timeout(limits.SECONDS_IN_QUEUE):
                await self._free.acquire()
        except TimeoutError:
            raise busy from None
        finally:
            self._waiting -= 1


class Lanes:
    def __init__(self) -> None:
        # More threads would only contend for Python's lock.
        self._small, self._medium, self._large = Lane(2, 512), Lane(1, 64), Lane(1, 32)

    def of(self, size: float) -> Lane:
        """`size` is 1 for the largest request that counts as small."""
        return self._small if size <= 1 else self._medium if size <= 10 else self._large
