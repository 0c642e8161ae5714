"""Carrying out runs in this process, in local processes, or on a Dask cluster."""

import os
from collections import deque
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from recbole_ext.common.errors import SettingError
from recbole_ext.experiments.progress import Progress
from recbole_ext.experiments.runs import Outcome, RunRequest, carry_out
from recbole_ext.plugin.processes import usable_gpus
from recbole_ext.training.own_code import PackedClasses

Finished = Generator[tuple[RunRequest, Outcome], None, None]

_DIED = "Its process died, perhaps for lack of memory."


def carry_out_all(queue: deque[RunRequest], jobs: int, scheduler: str | None, progress: Progress) -> Finished:
    """Each request as it finishes. The caller may add to the queue meanwhile."""
    if scheduler and queue:
        return _on_a_cluster(queue, scheduler, progress)
    if jobs > 1 and progress.left > 1:
        return _in_processes(queue, min(jobs, progress.left), progress)
    return _here(queue, progress)


def _here(queue: deque[RunRequest], progress: Progress) -> Finished:
    while queue:
        request = queue.popleft()
        progress.begin(request)
        yield request, carry_out(request._replace(on_epoch=progress.show_epoch))


def _packed(request: RunRequest, worker: int = 0) -> RunRequest:
    return request._replace(own_classes=PackedClasses(request.entry.own_classes), worker=worker)


def _in_processes(queue: deque[RunRequest], jobs: int, progress: Progress) -> Finished:
    """Each worker has a pool to itself, because a death fails all that is in its pool."""
    threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(max(1, cpu_count() // jobs))}
    pools = [ProcessPoolExecutor(1, env=threads) for _ in range(jobs)]
    running: dict[Future[Outcome], tuple[RunRequest, int]] = {}
    progress.workers = jobs
    try:
        while queue or running:
            idle = set(range(jobs)) - {worker for _, worker in running.values()}
            for worker in sorted(idle)[: len(queue)]:
                request = queue.popleft()
                progress.begin(request)
                running[pools[worker].submit(carry_out, _packed(request, worker))] = request, worker
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                request, worker = running.pop(future)
                try:
                    outcome = future.result()
                except BrokenExecutor:
                    pools[worker], outcome = ProcessPoolExecutor(1, env=threads), Outcome({}, _DIED)
                yield request, outcome
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _on_a_cluster(queue: deque[RunRequest], scheduler: str, progress: Progress) -> Finished:
    """Dask gives a dead worker's run to another."""
    try:
        import distributed
    except ModuleNotFoundError:
        raise SettingError("A scheduler needs Dask. Install recbole-ext with its extra `dask`.") from None
    with distributed.Client(scheduler, set_as_default=False) as client:
        finishing = distributed.as_completed(loop=client.loop)
        waiting: dict[Any, RunRequest] = {}
        while queue or waiting:
            while queue:
                request = queue.popleft()
                future = client.submit(
                    _on_a_worker, _packed(request)._replace(origin=os.getcwd()), pure=False
                )
                waiting[future] = request
                finishing.add(future)
            future = next(finishing)
            try:
                outcome = future.result()
            except distributed.KilledWorker:
                outcome = Outcome({}, _DIED)
            future.release()
            progress.workers = max(len(client.nthreads()), 1)
            yield waiting.pop(future), outcome


def _on_a_worker(request: RunRequest) -> Outcome:
    return carry_out(request._replace(worker=number_on_this_machine()) if usable_gpus() > 1 else request)


def number_on_this_machine() -> int:
    """The place of this Dask worker among those that have the same host."""
    from distributed import get_client, get_worker
    from distributed.comm import get_address_host

    own = get_worker().address
    neighbours = [
        other for other in get_client().nthreads() if get_address_host(other) == get_address_host(own)
    ]
    return sorted({own, *neighbours}).index(own)
