"""Reads and writes on two workers, through swaps, rollbacks and kills. No acknowledged event may be lost."""

import asyncio
import json
import os
import shutil
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import psutil

from benchmarks.common import FOLDER, print_header, print_row
from benchmarks.serving.server_process import GONE, LIGHT, WHOLE, Client, Server, request
from recbole_ext.runtime.engine import open_compiled
from recbole_ext.runtime.folder import find
from recbole_ext.runtime.server.settings import METRICS_FOLDER
from recbole_ext.runtime.store import EventStore

WORKERS, READERS, WRITERS = 2, 4, 2
# Of so many kills, one is of the whole server.
_KILLS_A_ROUND = 4
_SECONDS_BETWEEN_WRITES, _SECONDS_BETWEEN_KILLS, _SECONDS_BETWEEN_ROWS = 0.02, 0.7, 5
_FAULTS = ("refused", "not known to the next list", "not in the store", "not known at the end")
HEALTH = request("/health")


class Chaos:
    def __init__(self, live: Path) -> None:
        self.live, self.server, data = live, Server(LIGHT, live, WORKERS), open_compiled(live).data
        self.users, self.item = data.users.raw[data.users.present].tolist(), data.items.raw[data.catalogue][0]
        ratings = data.log.events.ratings if data.facts["has_ratings"] else None
        self.rating = {} if ratings is None else {"rating": float(ratings.max())}
        self.acknowledged: list[tuple[str, str]] = []
        self.counts, self.phase, self.is_over = Counter[str](), "Calm", False

    async def ask(self, client: Client, path: str, body: Any) -> Any:
        """None if the server was killed meanwhile, or has refused."""
        try:
            status, reply = await client.send(request(path, body))
        except GONE:
            self.counts["cut off"] += 1
            await asyncio.sleep(0.05)
            return None
        self.counts[path if status == 200 else "refused"] += 1
        return json.loads(reply) if status == 200 else None

    async def knows(self, user: str, item: str) -> bool:
        """An item that was listed is seen once its event is known. Any worker may take a new connection."""
        while True:
            with closing(Client(self.server.port)) as client:
                body = {"users": user, "items": [item], "exclude_seen": True}
                if reply := await self.ask(client, "/recommend", body):
                    return not reply["rows"]
            if self.counts["refused"]:
                return False

    async def read(self, random: Random) -> None:
        with closing(Client(self.server.port)) as client:
            while not self.is_over:
                await self.ask(client, "/recommend", {"users": random.choice(self.users)})

    async def write(self, random: Random) -> None:
        while not self.is_over:
            await asyncio.sleep(_SECONDS_BETWEEN_WRITES)
            with closing(Client(self.server.port)) as client:
                user = random.choice(self.users)
                listed = await self.ask(client, "/recommend", {"users": user, "k": 1, "exclude_seen": True})
                if not (listed and listed["rows"]):
                    continue
                event = {"user_id": user, "item_id": (item := listed["rows"][0]["item_id"])} | self.rating
                if await self.ask(client, "/events", {"events": [event]}):
                    self.acknowledged.append((user, item))
                    is_known = await self.knows(user, item)
                    self.counts["not known to the next list"] += not is_known

    async def report(self) -> None:
        print_header("Second", "Phase", "Lists", "Events acknowledged", "Kills", "MB")
        start = perf_counter()
        while not self.is_over:
            await asyncio.sleep(_SECONDS_BETWEEN_ROWS)
            with suppress(psutil.NoSuchProcess):
                counts = self.counts["/recommend"], len(self.acknowledged), self.counts["kills"]
                print_row(
                    f"{perf_counter() - start:.0f}", self.phase, *counts, f"{self.server.megabytes():.0f}"
                )

    async def swap_and_roll_back(self) -> None:
        event = {"user_id": f"newcomer-{self.counts['swaps']}", "item_id": self.item} | self.rating
        (file := self.live.parent / "event.jsonl").write_text(json.dumps(event))
        await self.replace("swaps", "update", str(self.live), f"--events={file}", f"--out={self.live}")
        await self.replace("rollbacks", "rollback", str(self.live))

    async def replace(self, what: str, *arguments: str) -> None:
        command = await asyncio.create_subprocess_exec(
            sys.executable, *WHOLE, *arguments, cwd=FOLDER.parent, stdout=asyncio.subprocess.DEVNULL
        )
        if await command.wait():
            raise RuntimeError(f"recbole-ext {arguments[0]} has failed.")
        self.counts[what] += 1
        # Each worker looks twice a second, and then loads the model.
        await asyncio.sleep(2)

    async def kill(self, count: int, random: Random) -> None:
        for number in range(1, 1 + count):
            await asyncio.sleep(_SECONDS_BETWEEN_KILLS * (0.5 + random.random()))
            if number % _KILLS_A_ROUND:
                starts, alive = self.server.starts, {each.pid for each in self.server.process.children()}
                os.kill(random.choice([worker for worker in starts if worker in alive]), signal.SIGKILL)
                await self.server.wait_for_starts(len(starts) + 1)
            else:
                workers = self.server.process.children()
                metrics = psutil.Process(self.server.starts[-1]).environ()[METRICS_FOLDER]
                self.server.stop(signal.SIGKILL)
                psutil.wait_procs(workers, 0.2)
                shutil.rmtree(metrics)
                await self.server.start(HEALTH)
            self.counts["kills"] += 1

    async def check(self) -> None:
        with closing(EventStore(self.live)) as store:
            stored = {
                (row.user_id, row.item_id) for rows in store.of(self.users, ()).values() for row in rows
            }
        self.counts["not in the store"] = len(set(self.acknowledged) - stored)
        for user, item in self.acknowledged:
            is_known = await self.knows(user, item)
            self.counts["not known at the end"] += not is_known
        is_current = (await self.server.ask(HEALTH))["version"] == open_compiled(self.live).data.version
        self.counts["stale"] = not is_current

    async def run(self, options: Namespace) -> None:
        try:
            await self.server.start(HEALTH)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.report())
                for seed, client in enumerate([self.read] * READERS + [self.write] * WRITERS):
                    tasks.create_task(client(Random(seed)))
                await asyncio.sleep(options.calm)
                self.phase = "Swap and rollback"
                await self.swap_and_roll_back()
                self.phase = "Kills, swap and rollback"
                await asyncio.gather(self.kill(options.kills, Random(0)), self.swap_and_roll_back())
                self.is_over = True
            await self.check()
        finally:
            self.server.stop()


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a compiled model, which is copied")
    parser.add_argument("--calm", type=float, default=15, help="seconds before the first swap; default: 15")
    parser.add_argument("--kills", type=int, default=20, help="default: 20")
    given = parser.parse_args()
    with TemporaryDirectory() as work:
        chaos = Chaos(Path(shutil.copytree(find(given.model), Path(work) / "model")))
        asyncio.run(chaos.run(given))
    counts = chaos.counts
    print(f"\nEvents acknowledged: {len(chaos.acknowledged):,}.")
    for name in ("swaps", "rollbacks", "kills", "cut off", *_FAULTS):
        print(f"{name.capitalize()}: {counts[name]:,}.")
    print(f"The server ended with the folder's model: {'no' if counts['stale'] else 'yes'}.")
    sys.exit(not chaos.acknowledged or any(counts[name] for name in (*_FAULTS, "stale")))
